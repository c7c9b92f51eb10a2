// The kernels that write, copy and attend over the paged KV cache.
//
// A layer's part of a block is [KV heads, 2, block size, head size]: keys, then values. That of a
// latent layer is [block size, head size]. In fp8 each head ends with [block size, 2] scales: the
// key's, then the value's.
#pragma once

#include <cstdint>

#include <cuda_runtime.h>

#include "core/support/arithmetic.hpp"
#include "gpu/kernels/attention_task.hpp"
#include "gpu/kernels/row_kernels.hpp"
#include "model/device/device.hpp"

namespace troupe::cuda {

/// The simple kernel takes any whole number of packs up to this.
inline constexpr int max_head_size = 768;
/// Compute capability 8.6 has no more for a thread block.
inline constexpr int max_shared_bytes = 99 << 10;

/// One layer of the cache.
struct PagedLayer {
  DType dtype;  ///< Of the step's rows, and of the cache unless that is in fp8.
  bool is_fp8;
  AttentionShape shape;
  int qkv_width;
  int block_size;
  std::int64_t block_bytes;
  void* cache;  ///< The layer's part of block 0.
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
  const BlockId* tables;  ///< The layer's column in the first row of a table at offset 0.
  int table_row_width;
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
  const float* sinks;  ///< [heads], or null.
  const void* qkv;
  void* out;
  int num_tasks;
  const AttentionTask* tasks;
  const std::int32_t* lists;  ///< Of rows and of slots.
  const BlockId* blocks;      ///< The step's tables by column.
  /// A partial result is attention over some of a row's keys: [slots, heads, head size].
  float* partials;
  float* log_totals;  ///< [slots, heads]: log2 of the sum of those keys' weights.
};

/// For the simple kernel.
struct TileAttentionArgs {
  AttendArgs attend;
};

struct MergeArgs {
  AttendArgs attend;
  int num_merges;
  const RowMerge* merges;
};

/// What a kernel's thread block can take on. A query is one head of one row.
struct TaskCapacity {
  int num_queries = 0;
  int blocks_per_multiprocessor = 0;
};

/// A KV head with more query heads than `max_queries` takes several thread blocks.
inline int blocks_per_task(const AttentionShape& shape, int max_queries) {
  return shape.num_kv_heads * divide_up(shape.num_heads / shape.num_kv_heads, max_queries);
}

/// Lets the simple kernel have its shared memory on the current GPU.
TaskCapacity prepare_tile_attention(const PagedLayer& layer);
/// Loads the kernel, which a graph may hold before any step has needed it.
void prepare_merge(DType dtype);

void enqueue(const RopeAndStoreArgs& args, cudaStream_t stream);
void enqueue(const CopyBlocksArgs& args, cudaStream_t stream);
void enqueue(const TileAttentionArgs& args, cudaStream_t stream);
void enqueue(const MergeArgs& args, cudaStream_t stream);

}  // namespace troupe::cuda
