// Weights as the GPU keeps them: matrices in the 16-bit type, the rest in f32, rows in whole packs.
#pragma once

#include "gpu/runtime/queue.hpp"
#include "model/device/device.hpp"

namespace troupe::cuda {

struct LoadedMatrix {
  int inputs = 0;
  int outputs = 0;
  int stacked_outputs = 0;  ///< The outputs, padded to whole packs, and then as many for a gate.
  bool gated = false;
  Activation activation = Activation::none;
  float embedding_scale = 1;
  DeviceArray<std::byte> weights;  ///< [stacked outputs, padded inputs]; the padding is zeros.
  DeviceArray<float> bias;         ///< [stacked outputs], or null.
};

struct LoadedNorm {
  NormKind kind = NormKind::rms;
  float epsilon = 0;
  int width = 0;
  DeviceArray<float> weight;
  DeviceArray<float> bias;          ///< May be null.
  DeviceArray<float> delta_weight;  ///< May be null.
};

struct LoadedRope {
  int num_frequencies = 0;
  int max_positions = 0;
  DeviceArray<float> rotations;  ///< [positions, 2, frequencies]: cosines, then sines.
};

LoadedMatrix load(const MatrixSpec& spec, DType dtype, Queue& queue);
LoadedNorm load(const NormSpec& spec, Queue& queue);
LoadedRope load(const RopeSpec& spec, Queue& queue);

}  // namespace troupe::cuda
