// The kernels that write, copy and attend over the paged KV cache.
//
// The cache is [layers, blocks, KV heads, 2, block size, head size]: keys, then values. Layers come
// first so that one launch touches few memory pages.
#pragma once

#include <array>
#include <cstdint>

#include <cuda_runtime.h>

#include "gpu/kernels/row_kernels.hpp"
#include "model/device/device.hpp"

namespace troupe::cuda {

inline constexpr std::array head_sizes{16, 32, 64, 96, 128, 256};
/// The most rows of one segment that a block of the prefill kernel takes.
inline constexpr int prefill_tile_rows = 64;

/// One layer of the cache, and the step's way into it.
struct PagedLayer {
  DType dtype;
  AttentionShape shape;
  void* cache;
  const BlockId* tables;
};

struct HeadNorm {
  const float* weight = nullptr;  ///< [head size], or null for no norm.
  float epsilon = 0;
};

struct RopeAndStoreArgs {
  PagedLayer layer;
  int rows;
  HeadNorm query_norm;
  HeadNorm key_norm;
  int num_frequencies;     ///< 0 for no rotation.
  const float* rotations;  ///< [positions, 2, frequencies]: cosines, then sines.
  const RowInput* inputs;
  void* qkv;
};

struct CopyBlocksArgs {
  int num_layers;
  int num_copies;
  int block_bytes;  ///< Of one layer.
  std::int64_t layer_bytes;
  const BlockCopy* copies;
  std::byte* cache;
};

struct AttendArgs {
  PagedLayer layer;
  AttentionOptions options;
  int num_segments;
  const Segment* segments;
  const void* qkv;
  void* out;
};

/// For segments of at most `prefill_tile_rows` rows.
struct PrefillArgs {
  AttendArgs attend;
};

/// For segments of one row. The launch depends on their number, and not on their lengths.
struct DecodeArgs {
  AttendArgs attend;
  int num_multiprocessors;
  float* partials;  ///< Scratch of `decode_scratch_floats`.
};

std::int64_t decode_scratch_floats(int head_size, int num_multiprocessors);

/// Lets the prefill kernel have its shared memory on the current GPU.
void prepare_prefill(DType dtype, int head_size);

void enqueue(const RopeAndStoreArgs& args, cudaStream_t stream);
void enqueue(const CopyBlocksArgs& args, cudaStream_t stream);
void enqueue(const PrefillArgs& args, cudaStream_t stream);
void enqueue(const DecodeArgs& args, cudaStream_t stream);

}  // namespace troupe::cuda
