// The memory of the cache: blocks of one size, any of which may serve any layer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/step.hpp"
#include "cpu/runtime/memory.hpp"
#include "model/device/cache_shape.hpp"

namespace troupe::cpu {

/// A block is contiguous and on small pages, so the memory committed is that of the blocks in use,
/// whichever they are.
class BlockStore {
 public:
  BlockStore(CacheShape shape, int num_blocks);

  const CacheShape& shape() const { return shape_; }
  int size() const { return num_blocks_; }
  bool has(BlockId block) const { return block >= 0 && block < num_blocks_; }
  std::byte* operator[](BlockId block) const { return memory_.data() + block * shape_.block_bytes; }

  /// One unit of a layer's state, in the blocks that `table` starts with.
  float* state(const BlockId* table, const StateLayer& layer, int unit) const {
    const CachePlace place = layer.place_of(unit, shape_.block_bytes);
    return reinterpret_cast<float*>((*this)[table[place.column]] + place.offset);
  }

  void copy(BlockCopy copy) const;
  void discard(std::span<const BlockId> blocks) const;

 private:
  CacheShape shape_;
  int num_blocks_;
  Mapping memory_;
};

}  // namespace troupe::cpu
