// Where a head lies in the step's buffers and in the KV cache.
#pragma once

#include "gpu/kernels/attention_kernels.hpp"
#include "gpu/kernels/fp8_tools.cuh"
#include "gpu/kernels/kernel_tools.cuh"

namespace troupe::cuda {

/// Where a head starts in a buffer of queries, keys and values.
__device__ __forceinline__ std::int64_t qkv_offset(const PagedLayer& layer, std::int64_t row,
                                                   int head) {
  return row * layer.qkv_width + head * layer.shape.head_size;
}

/// The same in the output, or among the slots of partial results.
__device__ __forceinline__ std::int64_t out_offset(const AttentionShape& shape, std::int64_t row,
                                                   int head) {
  return (row * shape.num_heads + head) * shape.head_size;
}

/// The parts of one KV head in a block, in bytes.
struct HeadLayout {
  __device__ explicit HeadLayout(const PagedLayer& layer)
      : key_bytes(layer.shape.head_size * (layer.is_fp8 ? 1 : 2)),
        values_at(layer.shape.kind == KvKind::latent ? 0 : layer.block_size * key_bytes),
        scales_at(values_at + layer.block_size * key_bytes),
        bytes(scales_at + (layer.is_fp8 ? layer.block_size * fp8::scale_bytes : 0)) {}

  int key_bytes;
  int values_at;
  int scales_at;
  int bytes;
};

/// One position of one KV head.
struct CachedHead {
  std::byte* key;
  std::byte* value;
  unsigned* scales;  ///< In fp8, the key's is the low half of this word and the value's the high.
};

__device__ __forceinline__ CachedHead cached_head(const PagedLayer& layer, BlockId block,
                                                  int kv_head, int in_block) {
  const HeadLayout layout(layer);
  std::byte* head =
      static_cast<std::byte*>(layer.cache) + block * layer.block_bytes + kv_head * layout.bytes;
  std::byte* key = head + in_block * layout.key_bytes;
  return {key, key + layout.values_at,
          reinterpret_cast<unsigned*>(head + layout.scales_at) + in_block};
}

/// A value must be finite, since a weight of zero would not hide it from the rows of its tile that
/// do not see it. Its key tells of the overflow.
__device__ __forceinline__ Pack storable_value(Pack value) {
#pragma unroll
  for (float& element : value.at) element = is_finite(element) ? element : 0.0F;
  return value;
}

}  // namespace troupe::cuda
