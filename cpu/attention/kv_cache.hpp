// The paged keys and values, and how they are laid out.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/runtime/memory.hpp"
#include "model/device/device.hpp"

namespace troupe::cpu {

/// A strip holds one KV head of one layer at this many positions: the keys as [head size,
/// positions], then the values as [positions, head size]. So both products of attention run their
/// vectors across the columns, and neither sums across lanes.
inline constexpr int strip_positions = 16;
inline constexpr int max_head_size = 256;

/// The powers of two that one position's stored key and value are multiplied by when read. They are
/// 0 unless a head lies outside the range of f16.
struct KvExponents {
  /// As `key`, it says that the key or the value was not finite, or that no exponent made it fit.
  /// Zeros are stored for both, and every query that sees the position gets NaN.
  static constexpr std::int8_t overflow = INT8_MIN;

  std::int8_t key = 0;
  std::int8_t value = 0;
};

/// [blocks, layers, KV heads, strips in a block]. A block is contiguous and on small pages, so the
/// memory committed is that of the blocks in use, whichever they are.
class KvCache {
 public:
  /// Throws SetupError for a head size that the kernels lack.
  static std::int64_t block_bytes(const AttentionShape& shape, DType dtype);

  KvCache(const AttentionShape& shape, DType dtype, int num_blocks);

  const AttentionShape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  bool has(BlockId block) const { return block >= 0 && block < num_blocks_; }

  /// The strip that holds `position` of the sequence whose blocks are `table`.
  std::byte* strip(const BlockId* table, int position, int layer, int kv_head) const {
    const int in_block =
        (layer * shape_.num_kv_heads + kv_head) * shape_.block_size + position % shape_.block_size;
    return memory_.data() + table[position / shape_.block_size] * block_bytes_ +
           in_block / strip_positions * strip_bytes_;
  }

  /// False while all the layer's exponents are 0, as most models' stay. They are then neither read
  /// nor written, so they cost no time and no memory.
  bool has_exponents(int layer) const { return has_exponents_[layer]; }
  /// Those of a strip's positions.
  std::span<KvExponents, strip_positions> exponents(const std::byte* strip) const {
    const std::int64_t first = (strip - memory_.data()) / strip_bytes_ * strip_positions;
    return std::span<KvExponents, strip_positions>(exponents_.data<KvExponents>() + first,
                                                   strip_positions);
  }
  /// Threads may set different positions at once.
  void set_exponents(int layer, const std::byte* strip, int in_strip, KvExponents given);

  void copy(BlockCopy copy) const;
  void discard(std::span<const BlockId> blocks) const;

 private:
  AttentionShape shape_;
  DType dtype_;
  int num_blocks_;
  std::int64_t block_bytes_;
  std::int64_t strip_bytes_;
  Mapping memory_;
  std::int64_t block_exponent_bytes_;
  Mapping exponents_;  ///< [strips, in the order of `memory_`, strip_positions]
  std::vector<std::atomic<bool>> has_exponents_;  ///< [layers]
};

}  // namespace troupe::cpu
