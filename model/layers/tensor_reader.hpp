// Reads the tensors whose names share a start, such as those of one layer, and cuts them for a
// rank.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/checkpoint/weights.hpp"
#include "model/config.hpp"
#include "model/layers/shard.hpp"

namespace troupe {

/// Part or all of a linear layer. It keeps its tensor in memory.
struct LinearWeights {
  Tensor weight;            ///< [outputs, inputs]
  std::vector<float> bias;  ///< Empty, or [outputs].
  Origin origin;

  LinearWeights outputs(Share share) const;
  /// The even outputs from `first` = 0, or the odd ones from 1.
  LinearWeights every_other_output(int first) const;
  /// For a product that is summed over the ranks, so only one of them keeps the bias.
  LinearWeights summed(Shard shard, Share inputs) const;
};

/// The parts' outputs, end to end. The parts must outlive it.
MatrixSpec joined(std::span<const LinearWeights> parts, Activation activation = Activation::none);
/// activation(gate) * up. Both must outlive it.
MatrixSpec gated(const LinearWeights& gate, const LinearWeights& up, Activation activation);

class TensorReader {
 public:
  TensorReader(const Weights& weights, const ModelConfig& config, std::string prefix)
      : weights_(&weights), config_(&config), prefix_(std::move(prefix)) {}

  TensorReader within(std::string_view more) const { return {*weights_, *config_, path(more)}; }
  std::string path(std::string_view name) const { return prefix_ + std::string(name); }
  const Weights& weights() const { return *weights_; }

  // These take a name without ".weight" and ".bias".
  bool has_weight(std::string_view name) const;
  Tensor table(std::string_view name, int rows, int width) const;
  LinearWeights linear(std::string_view name, int outputs, int inputs, bool has_bias = false) const;
  /// The model's usual kind of norm.
  NormSpec norm(std::string_view name, int width) const;

  /// This takes a whole name.
  std::vector<float> floats(std::string_view name, const TensorShape& shape) const;

 private:
  const Weights* weights_;
  const ModelConfig* config_;
  std::string prefix_;
};

/// A run of the values, or nothing if there are none.
std::vector<float> slice_of(std::span<const float> values, Share share);

}  // namespace troupe
