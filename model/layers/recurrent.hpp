// What the layers with recurrent state have in common.
#pragma once

#include <span>
#include <string_view>

#include "model/layers/layer.hpp"

namespace troupe {

/// The state of a convolution or of a scan.
StateLayer state_of(const ConvolutionShape& shape);
StateLayer state_of(const ScanShape& shape);

/// These runs of a stored convolution's channels, end to end.
ConvolutionSpec read_convolution(const TensorReader& tensors, std::string_view name,
                                 const ConvolutionShape& whole, std::span<const Share> runs,
                                 bool has_bias);

/// Ranks divide the key heads, each with the heads that read it.
ScanShape share_of_scan(const ScanShape& whole, Shard shard);
LayerFacts describe_scan(const ScanShape& whole, int taps, const ModelConfig& config, Shard shard);

/// A rank's weights of a layer that projects, convolves and scans. Each list is one matrix.
struct ScanWeights {
  std::vector<LinearWeights> qkv;
  std::vector<LinearWeights> gates;
  std::vector<LinearWeights> output_gate;
  ConvolutionSpec convolution;
  ScanSpec scan;
  NormSpec norm;
  bool gates_before_norm = false;
  LinearWeights out;
};

/// Reads `A_log` and `dt_bias`.
ScanSpec read_scan(const TensorReader& tensors, const ScanShape& whole, Shard shard);
std::unique_ptr<Layer> load_scan_layer(const ScanWeights& weights, const LayerSource& source);

}  // namespace troupe
