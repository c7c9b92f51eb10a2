// What a request reads from the model in place of tokens.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace troupe {

enum class PoolingTask : std::uint8_t { embed, classify, token_embed, token_classify };

struct Pooling {
  PoolingTask task = PoolingTask::embed;
  std::optional<int> dimensions;  ///< Keeps the first so many of an embedding.
  /// Normalizes an embedding, and makes probabilities of class scores. Unset is as the model says.
  std::optional<bool> use_activation;
};

/// What a model that does not generate can be asked for.
struct PoolingOffer {
  std::vector<PoolingTask> tasks;   ///< The first is the usual one.
  int width = 0;                    ///< Of a whole embedding, or the number of classes.
  std::vector<std::string> labels;  ///< Of the classes.
  bool is_matryoshka = false;       ///< Only then may a request give `dimensions`.
  std::vector<int> dimensions;      ///< Those that it may give. Empty is any up to `width`.
};

/// One row for a prompt, or one for each of its tokens.
struct Pooled {
  int width = 0;
  std::vector<float> values;  ///< [rows, width]
};

}  // namespace troupe
