// The paged keys and values, and how they are laid out.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "cpu/runtime/block_store.hpp"
#include "cpu/runtime/memory.hpp"
#include "model/device/device.hpp"

namespace troupe::cpu {

/// A strip holds one KV head of one layer at this many positions: the keys as [head size,
/// positions], then the values as [positions, head size]. So both products of attention run their
/// vectors across the columns, and neither sums across lanes. A latent strip has the values only.
inline constexpr int strip_positions = 16;
inline constexpr int max_head_size = 640;

/// In fp8 a strip ends with these: the high halves of the floats that each position's key and value
/// are multiplied by when read. For one that overflowed they are NaN and 0, and its codes are
/// zeros.
struct StripScales {
  std::uint16_t keys[strip_positions];
  std::uint16_t values[strip_positions];
};
static_assert(sizeof(StripScales) == strip_positions * fp8::scale_bytes);

/// The powers of two that one position's stored key and value are multiplied by when read. They are
/// 0 unless a head lies outside the range of f16, and always in fp8.
struct KvExponents {
  /// As `key`, it says that the key or the value was not finite, or that no exponent made it fit.
  /// Zeros are stored for both, and every query that sees the position gets NaN.
  static constexpr std::int8_t overflow = INT8_MIN;

  std::int8_t key = 0;
  std::int8_t value = 0;
};

/// Throws SetupError for a head size that the kernels lack.
void require_head_size(const AttentionShape& shape);

/// What one layer has stored. In a block, that is [KV heads, strips].
///
/// Its exponents lie outside the blocks, in memory of its own, so it never finds those of another
/// layer that had the block before.
class StoredHeads {
 public:
  StoredHeads(const BlockStore& blocks, const KvLayer& layer, DType dtype);

  DType dtype() const { return dtype_; }
  std::int64_t strip_bytes() const { return strip_bytes_; }

  /// The strip that holds `position` of the sequence whose table this is.
  std::byte* strip(const BlockId* table, int position, int kv_head) const {
    return blocks_[block_of(table, position)] + offset_ +
           index_in_block(position, kv_head) / strip_positions * strip_bytes_;
  }

  /// Only in fp8.
  StripScales& scales_of(std::byte* strip) const {
    return *reinterpret_cast<StripScales*>(strip + strip_bytes_ - sizeof(StripScales));
  }
  const StripScales& scales_of(const std::byte* strip) const {
    return *reinterpret_cast<const StripScales*>(strip + strip_bytes_ - sizeof(StripScales));
  }

  /// False while all the exponents are 0, as most models' stay. They are then neither read nor
  /// written, so they cost no time and no memory.
  bool has_exponents() const { return has_exponents_; }
  /// Those of `position`, and after them those of the rest of its strip.
  KvExponents* exponents(const BlockId* table, int position, int kv_head) const {
    return exponents_of(block_of(table, position)) + index_in_block(position, kv_head);
  }
  /// Threads may set different positions at once.
  void set_exponents(const BlockId* table, int position, int kv_head, KvExponents given);
  void copy_exponents(BlockCopy copy) const;

 private:
  BlockId block_of(const BlockId* table, int position) const {
    return table[first_entry_ + position / block_size_ * row_width_];
  }
  int index_in_block(int position, int kv_head) const {
    return kv_head * block_size_ + position % block_size_;
  }
  KvExponents* exponents_of(BlockId block) const {
    return exponents_.data<KvExponents>() + block * heads_in_block_;
  }

  const BlockStore& blocks_;
  DType dtype_;
  int block_size_;
  int first_entry_;  ///< Of a table, that is this layer's.
  int row_width_;
  std::int64_t offset_;
  std::int64_t strip_bytes_;
  std::int64_t heads_in_block_;
  Mapping exponents_;  ///< [blocks, KV heads, block size]
  std::atomic<bool> has_exponents_ = false;
};

class KvCache {
 public:
  /// Throws SetupError for a head size that the kernels lack.
  KvCache(const BlockStore& blocks, DType dtype);

  const CacheShape& shape() const { return shape_; }
  const AttentionShape& shape_of(int layer) const { return shape_.kv_layers.at(layer).shape; }
  /// For a shared layer, what its source has stored.
  StoredHeads& heads_of(int layer) const { return *by_layer_.at(layer); }

  /// Goes with every copy of a block.
  void copy_exponents(BlockCopy copy) const;

 private:
  StoredHeads* find_source(const KvLayer& reader) const;

  const CacheShape& shape_;
  std::deque<StoredHeads> stored_;
  std::vector<StoredHeads*> by_layer_;
};

}  // namespace troupe::cpu
