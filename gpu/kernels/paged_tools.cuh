// Addressing and masking, shared by the kernels that use the KV cache.
#pragma once

#include "gpu/kernels/attention_kernels.hpp"
#include "gpu/kernels/kernel_tools.cuh"

namespace troupe::cuda {

/// The running maximum before any score. It is finite, so that a masked score of minus infinity
/// can be taken from it.
inline constexpr float no_score = -FLT_MAX;

/// The keys and values of one KV head of one sequence.
template <class T>
class PagedHead {
 public:
  __device__ PagedHead(const PagedLayer& layer, int table_offset, int kv_head)
      : table_(layer.tables + table_offset),
        block_size_(layer.shape.block_size),
        head_size_(layer.shape.head_size),
        block_stride_(2 * layer.shape.num_kv_heads * block_size_ * head_size_),
        start_(static_cast<T*>(layer.cache) + 2 * kv_head * block_size_ * head_size_) {}

  __device__ T* key(int position) const {
    const std::int64_t block = table_[position / block_size_];
    return start_ + block * block_stride_ + position % block_size_ * head_size_;
  }

  /// From a position's key to its value.
  __device__ int value_offset() const { return block_size_ * head_size_; }

 private:
  const BlockId* table_;
  int block_size_;
  int head_size_;
  int block_stride_;
  T* start_;
};

/// Where a head starts in a buffer of queries, keys and values.
__device__ __forceinline__ std::int64_t qkv_offset(const AttentionShape& shape, std::int64_t row,
                                                   int head) {
  return (row * (shape.num_heads + 2 * shape.num_kv_heads) + head) * shape.head_size;
}

__device__ __forceinline__ std::int64_t out_offset(const AttentionShape& shape, std::int64_t row,
                                                   int head) {
  return (row * shape.num_heads + head) * shape.head_size;
}

__device__ __forceinline__ int first_visible(int position, int window) {
  return window > 0 ? max(0, position - window + 1) : 0;
}

/// Calls `use` with an element and an integral constant. `head_size` is one of `head_sizes`.
template <std::size_t Index = 0, class Use>
void with_head(DType dtype, int head_size, const Use& use) {
  if constexpr (Index < head_sizes.size()) {
    using Size = std::integral_constant<int, head_sizes[Index]>;
    if (head_size == Size::value) {
      with_element(dtype, [&](auto element) { use(element, Size()); });
    } else {
      with_head<Index + 1>(dtype, head_size, use);
    }
  }
}

}  // namespace troupe::cuda
