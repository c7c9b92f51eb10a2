#include "cpu/runtime/block_store.hpp"

#include <cstring>
#include <utility>

#include "core/support/check.hpp"

namespace troupe::cpu {

BlockStore::BlockStore(CacheShape shape, int num_blocks)
    : shape_(std::move(shape)),
      num_blocks_(num_blocks),
      memory_(num_blocks * shape_.block_bytes, Pages::small) {
  TROUPE_CHECK(shape_.block_size > 0 && shape_.block_bytes % cache_alignment == 0);
  for (const StateLayer& layer : shape_.state_layers) {
    TROUPE_CHECK(layer.num_units > 0 && layer.unit_bytes > 0);
    TROUPE_CHECK(layer.first.offset + layer.unit_bytes <= shape_.block_bytes);
    const CachePlace last = layer.place_of(layer.num_units - 1, shape_.block_bytes);
    TROUPE_CHECK(layer.first.column >= 0 && last.column < shape_.table.state_width);
  }
}

void BlockStore::copy(BlockCopy copy) const {
  TROUPE_CHECK(has(copy.from) && has(copy.to));
  std::memmove((*this)[copy.to], (*this)[copy.from], shape_.block_bytes);
}

void BlockStore::discard(std::span<const BlockId> blocks) const {
  // A run of neighbours goes in one call, along with the pages that they share.
  for (std::size_t first = 0, end = 0; first < blocks.size(); first = end) {
    for (end = first + 1; end < blocks.size() && blocks[end] == blocks[end - 1] + 1;) ++end;
    TROUPE_CHECK(has(blocks[first]) && has(blocks[end - 1]));
    memory_.discard(blocks[first] * shape_.block_bytes, (end - first) * shape_.block_bytes);
  }
}

}  // namespace troupe::cpu
