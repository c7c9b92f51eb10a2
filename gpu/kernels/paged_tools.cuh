// Addressing, masking and the end of a softmax, shared by the kernels that use the KV cache.
#pragma once

#include "gpu/kernels/attention_kernels.hpp"
#include "gpu/kernels/fp8_tools.cuh"
#include "gpu/kernels/kernel_tools.cuh"

namespace troupe::cuda {

/// The running maximum before any score. It is finite, so that a masked score of minus infinity
/// can be taken from it.
inline constexpr float no_score = -FLT_MAX;

/// Packs of the 16-bit type, from the same columns of a position's key and value.
struct KeyAndValue {
  uint4 key;
  uint4 value;
};

/// The keys and values of one KV head of one sequence. Its offsets are kept apart from its
/// pointers, which can then stay in the kernel's arguments, and take no registers.
template <class T>
class PagedHead {
 public:
  __device__ PagedHead(const PagedLayer& layer, int table_offset, int kv_head)
      : tables_(layer.tables),
        table_offset_(table_offset),
        table_row_width_(layer.table_row_width),
        block_size_(layer.block_size),
        head_size_(layer.shape.head_size),
        value_offset_(layer.shape.kind == KvKind::latent ? 0 : block_size_ * head_size_),
        block_bytes_(layer.block_bytes),
        cache_(static_cast<std::byte*>(layer.cache)),
        head_offset_(kv_head * head_bytes(layer.is_fp8)) {}

  /// `Element` is `T`, or a byte in fp8.
  template <class Element>
  __device__ Element* key(int position) const {
    return reinterpret_cast<Element*>(head_at(position)) + position % block_size_ * head_size_;
  }

  /// From a position's key to its value, in elements.
  __device__ int value_offset() const { return value_offset_; }

  /// In fp8, the key's scale is the low half of this word and the value's the high half.
  __device__ unsigned& scales(int position) const {
    return reinterpret_cast<unsigned*>(head_at(position) + head_elements())[position % block_size_];
  }

  template <bool IsFp8>
  __device__ KeyAndValue load(int position, int column) const {
    if constexpr (IsFp8) {
      const std::byte* codes = key<std::byte>(position) + column;
      const unsigned both = scales(position);
      return {decode_fp8<T>(*reinterpret_cast<const Fp8Codes*>(codes), __uint_as_float(both << 16)),
              decode_fp8<T>(*reinterpret_cast<const Fp8Codes*>(codes + value_offset_),
                            __uint_as_float(both & fp8::scale_mask))};
    } else {
      const T* elements = key<T>(position) + column;
      return {load_bits(elements), load_bits(elements + value_offset_)};
    }
  }

 private:
  __device__ int head_elements() const { return value_offset_ + block_size_ * head_size_; }

  __device__ int head_bytes(bool is_fp8) const {
    return is_fp8 ? head_elements() + block_size_ * fp8::scale_bytes
                  : head_elements() * static_cast<int>(sizeof(T));
  }

  __device__ std::byte* head_at(int position) const {
    const BlockId block = tables_[table_offset_ + position / block_size_ * table_row_width_];
    return cache_ + block * block_bytes_ + head_offset_;
  }

  const BlockId* tables_;
  int table_offset_;
  int table_row_width_;
  int block_size_;
  int head_size_;
  int value_offset_;
  std::int64_t block_bytes_;
  std::byte* cache_;
  int head_offset_;
};

/// Where a head starts in a buffer of queries, keys and values.
__device__ __forceinline__ std::int64_t qkv_offset(const PagedLayer& layer, std::int64_t row,
                                                   int head) {
  return row * layer.qkv_width + head * layer.shape.head_size;
}

__device__ __forceinline__ std::int64_t out_offset(const AttentionShape& shape, std::int64_t row,
                                                   int head) {
  return (row * shape.num_heads + head) * shape.head_size;
}

__device__ __forceinline__ int first_visible(int position, int window) {
  return window > 0 ? max(0, position - window + 1) : 0;
}

/// The softmax's divisor, from the total of the weights relative to the score `reference`. Only an
/// overflow leaves no weight at all, and a sink must not hide that.
__device__ __forceinline__ float with_sink(const AttendArgs& args, int head, float reference,
                                           float total) {
  if (args.sinks == nullptr) return total;
  return total > 0 ? total + exp2f(args.sinks[head] * log2_e - reference) : NAN;
}

/// A partial result is a head's weighted sums, and then its greatest score and its total weight.
inline constexpr int partial_extras = 2;

struct Merged {
  float greatest = no_score;
  float total = 0;
  float sum = 0;
};

/// One column of `count` partial results, which lie one after another.
__device__ __forceinline__ Merged merge(const float* partials, int count, int head_size,
                                        int column) {
  const int stride = head_size + partial_extras;
  Merged merged;
  for (int i = 0; i < count; ++i) {
    merged.greatest = fmaxf(merged.greatest, partials[i * stride + head_size]);
  }
  for (int i = 0; i < count; ++i) {
    const float* partial = partials + i * stride;
    const float fade = exp2f(partial[head_size] - merged.greatest);
    merged.total += fade * partial[head_size + 1];
    merged.sum += fade * partial[column];
  }
  return merged;
}

template <class T>
__device__ __forceinline__ void write_output(const AttendArgs& args, int row, int head, int column,
                                             const Merged& merged) {
  T* out = static_cast<T*>(args.out) + out_offset(args.layer.shape, row, head);
  out[column] = from_float<T>(merged.sum / with_sink(args, head, merged.greatest, merged.total));
}

/// Calls `use` with an element and an integral constant. `head_size` is one of `tuned_head_sizes`.
template <std::size_t Index = 0, class Use>
void with_head(DType dtype, int head_size, const Use& use) {
  if constexpr (Index < tuned_head_sizes.size()) {
    using Size = std::integral_constant<int, tuned_head_sizes[Index]>;
    if (head_size == Size::value) {
      with_element(dtype, [&](auto element) { use(element, Size()); });
    } else {
      with_head<Index + 1>(dtype, head_size, use);
    }
  }
}

}  // namespace troupe::cuda
