// The kernels that advance recurrent state, each taking a segment's rows in order.
//
// A convolution's unit is [taps - 1, channels of a unit], oldest first. A scan's is [value size,
// key size]. Padding rows race for the reserved block, which spoils only their own results.
#pragma once

#include <cstdint>

#include <cuda_runtime.h>

#include "gpu/kernels/row_kernels.hpp"
#include "model/device/device.hpp"

namespace troupe::cuda {

/// One layer's state, and the step's way into it.
struct PagedState {
  std::int64_t block_bytes;
  std::byte* cache;
  const CachePlace* places;  ///< [units]
  const BlockId* tables;
  const RowInput* inputs;
  int num_segments;
  const Segment* segments;
};

struct ConvolveArgs {
  DType dtype;
  PagedState state;
  ConvolutionShape shape;
  int stride;
  bool has_silu;
  const float* weight;  ///< [channels, taps]
  const float* bias;
  const void* in;
  void* out;
};

struct ScanArgs {
  DType dtype;
  PagedState state;
  ScanShape shape;
  int qkv_stride;
  int gates_stride;
  int out_stride;
  const float* rate;
  const float* dt_bias;
  const float* skip;  ///< Null for the delta rule.
  const void* qkv;
  const float* gates;
  void* out;
};

void enqueue(const ConvolveArgs& args, cudaStream_t stream);
void enqueue(const ScanArgs& args, cudaStream_t stream);

}  // namespace troupe::cuda
