// How a model that does not generate turns a prompt's last hidden states into its answer, as plain
// data: model/pooling/ fills it in, and model/layers/pooler.cpp loads and runs it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/ids.hpp"
#include "core/pooling.hpp"
#include "model/device/device.hpp"

namespace troupe {

/// Which of a prompt's rows stand for it.
enum class Summary : std::uint8_t { first, last, mean };

/// What `use_activation` turns on.
enum class Finish : std::uint8_t { none, unit_length, sigmoid, softmax };

/// A linear layer that follows the summary. A soft cap has the limit 1, so it is tanh.
struct HeadLayer {
  enum class Place : std::uint8_t {
    top,     ///< `name` is that of a tensor of the checkpoint, without ".weight".
    root,    ///< The same, after the prefix of the checkpoint's root.
    folder,  ///< It is a Dense module of sentence-transformers, and `name` is its folder's path.
    tokens,  ///< Its weights are the rows of `tokens` in the head for text.
  };

  Place place = Place::top;
  std::string name;
  int outputs = 0;
  bool has_bias = false;
  Activation activation = Activation::none;
  std::vector<TokenId> tokens;

  bool operator==(const HeadLayer&) const = default;
};

struct PoolerSpec {
  std::vector<PoolingTask> tasks;  ///< The first is the usual one.
  Summary summary = Summary::last;
  std::vector<HeadLayer> head;
  bool takes_difference = false;  ///< The one score is the head's second output less its first.
  int width = 0;                  ///< Of the answer, unless it is cut.
  Finish finish = Finish::none;
  bool finishes = true;  ///< Where a request does not say.

  std::vector<std::string> labels;
  float logit_mean = 0;  ///< A class's score is (logit - mean) / sigma.
  float logit_sigma = 1;

  bool is_matryoshka = false;
  std::vector<int> matryoshka_dimensions;  ///< Empty is any.
  std::optional<int> dimensions;           ///< Where a request does not say.

  bool operator==(const PoolerSpec&) const = default;
};

constexpr bool is_by_token(PoolingTask task) {
  return task == PoolingTask::token_embed || task == PoolingTask::token_classify;
}

}  // namespace troupe
