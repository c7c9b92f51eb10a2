// The causal convolution of each channel by itself.
#pragma once

#include <vector>

#include "cpu/recurrent/layer_state.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "model/device/recurrence.hpp"

namespace troupe::cpu {

struct PackedConvolution {
  explicit PackedConvolution(const ConvolutionSpec& spec);

  ConvolutionShape shape;
  bool has_silu;
  /// [units, 1 + taps, unit channels]: the bias, and then each tap's weights.
  std::vector<float> weights;
};

/// Device::convolve. A unit of state is [taps - 1, unit channels], oldest first.
void convolve_rows(const Rows& in, const PackedConvolution& convolution, const LayerState& state,
                   const Rows& out, ThreadPool& pool);

}  // namespace troupe::cpu
