// Weights as the GPU keeps them: matrices in the 16-bit type or as codes, the rest in f32, rows in
// whole packs.
#pragma once

#include <optional>

#include "gpu/coded_stack.hpp"
#include "gpu/fast_weights.hpp"
#include "gpu/kernels/row_kernels.hpp"
#include "gpu/runtime/queue.hpp"
#include "model/device/device.hpp"

namespace troupe::cuda {

/// One matrix, or a stack of them in one allocation.
struct LoadedMatrix {
  int count = 1;
  int inputs = 0;
  int outputs = 0;
  int stacked_outputs = 0;  ///< The outputs, padded to whole packs, and then as many for a gate.
  bool gated = false;
  ActivationRule activation;
  float embedding_scale = 1;
  DeviceArray<std::byte> weights;  ///< [count, stacked outputs, inputs padded with zeros]
  DeviceArray<float> bias;         ///< [count, stacked outputs], or null.
  CodedStack coded;                ///< Holds the weights if `weights` is null.
  std::optional<FastMatrix> fast;  ///< Set by its user, if the fast kernels can read it.
};

struct LoadedNorm {
  NormKind kind = NormKind::rms;
  float epsilon = 0;
  int width = 0;
  int group_size = 0;
  float residual_scale = 1;
  bool replaces_residual = false;
  DeviceArray<float> weight;
  DeviceArray<float> bias;          ///< May be null.
  DeviceArray<float> delta_weight;  ///< May be null.
};

struct LoadedRope {
  int num_frequencies = 0;
  int max_positions = 0;
  float query_growth = 0;
  int query_period = 1;
  DeviceArray<float> rotations;  ///< [positions, 2, frequencies]: cosines, then sines.
};

struct LoadedVector {
  int size = 0;
  DeviceArray<float> values;
};

struct LoadedConvolution {
  ConvolutionShape shape;
  bool has_silu = false;
  DeviceArray<float> weight;
  DeviceArray<float> bias;
};

struct LoadedScan {
  ScanShape shape;
  DeviceArray<float> rate;
  DeviceArray<float> dt_bias;
  DeviceArray<float> skip;  ///< Null for the delta rule.
};

LoadedMatrix load(int count, const StackSource& source, DType dtype, Queue& queue);
LoadedConvolution load(const ConvolutionSpec& spec, Queue& queue);
LoadedScan load(const ScanSpec& spec, Queue& queue);
LoadedNorm load(const NormSpec& spec, Queue& queue);
LoadedRope load(const RopeSpec& spec, Queue& queue);

}  // namespace troupe::cuda
