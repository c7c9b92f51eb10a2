// The kernels that write, copy and attend over the paged KV cache.
//
// A layer's part of a block is [KV heads, 2, block size, head size]: keys, then values. That of a
// latent layer is [block size, head size]. In fp8 each head ends with [block size, 2] scales: the
// key's, then the value's.
#pragma once

#include <array>
#include <cstdint>

#include <cuda_runtime.h>

#include "gpu/kernels/row_kernels.hpp"
#include "model/device/device.hpp"

namespace troupe::cuda {

/// Those of the prefill and decode kernels.
inline constexpr std::array tuned_head_sizes{16, 32, 64, 96, 128, 256};
/// Of the general kernel, which takes any whole number of packs up to this.
inline constexpr int max_head_size = 768;
/// The most rows of one segment that a block of the prefill kernel takes.
inline constexpr int prefill_tile_rows = 64;

/// One layer of the cache, and the step's way into it.
struct PagedLayer {
  DType dtype;  ///< Of the step's rows, and of the cache unless that is in fp8.
  bool is_fp8;
  AttentionShape shape;
  int qkv_width;
  int block_size;
  int table_row_width;
  std::int64_t block_bytes;
  void* cache;            ///< The layer's part of block 0.
  const BlockId* tables;  ///< The layer's column in the first row of a table at offset 0.
};

struct HeadNorm {
  const float* weight = nullptr;  ///< [size], or null for no norm.
  int size = 0;
  float epsilon = 0;
};

struct Rotations {
  int num_frequencies = 0;       ///< 0 for no rotation.
  const float* table = nullptr;  ///< [positions, 2, frequencies]: cosines, then sines.
  float query_growth = 0;
  int query_period = 1;
};

struct RopeAndStoreArgs {
  PagedLayer layer;
  int rows;
  HeadNorm query_norm;
  HeadNorm key_norm;  ///< Of a latent, it covers the elements after those that rotate.
  HeadNorm value_norm;
  Rotations rotations;
  const RowInput* inputs;
  void* qkv;
  void* latents;  ///< [rows, head size], for a latent layer.
};

struct CopyBlocksArgs {
  int num_copies;
  std::int64_t block_bytes;
  const BlockCopy* copies;
  std::byte* cache;
};

struct AttendArgs {
  PagedLayer layer;
  float scale;
  int window;
  const float* sinks;  ///< [heads], or null.
  int num_segments;
  const Segment* segments;
  const void* qkv;
  void* out;
};

/// For segments of at most `prefill_tile_rows` rows.
struct PrefillArgs {
  AttendArgs attend;
};

/// For one or more segments of one row. The launch depends on their number, and not on their
/// lengths.
struct DecodeArgs {
  AttendArgs attend;
  int num_multiprocessors;
  float* partials;  ///< Scratch of `decode_scratch_floats`.
};

/// For all the rows of a step, in any shape of layer. It needs no segments.
struct GeneralAttentionArgs {
  AttendArgs attend;
  int rows;
  const RowInput* inputs;
};

std::int64_t decode_scratch_floats(int head_size, int num_multiprocessors);
/// The same for two launches only if they run the same kernels.
int decode_variant(const DecodeArgs& args);

/// Lets the prefill kernel have its shared memory on the current GPU.
void prepare_prefill(DType dtype, bool is_fp8, int head_size);

void enqueue(const RopeAndStoreArgs& args, cudaStream_t stream);
void enqueue(const CopyBlocksArgs& args, cudaStream_t stream);
void enqueue(const PrefillArgs& args, cudaStream_t stream);
void enqueue(const DecodeArgs& args, cudaStream_t stream);
void enqueue(const GeneralAttentionArgs& args, cudaStream_t stream);

}  // namespace troupe::cuda
