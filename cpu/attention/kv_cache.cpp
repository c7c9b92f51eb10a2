#include "cpu/attention/kv_cache.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "cpu/runtime/arithmetic.hpp"

namespace troupe::cpu {

std::int64_t KvCache::block_bytes(const AttentionShape& shape, DType dtype) {
  if (shape.head_size <= 0 || shape.head_size % line_floats != 0 ||
      shape.head_size > max_head_size) {
    throw SetupError(fmt::format("the head size is {}, but the CPU needs a multiple of {} up to {}",
                                 shape.head_size, line_floats, max_head_size));
  }
  TROUPE_CHECK(shape.block_size > 0 && shape.block_size % strip_positions == 0);
  TROUPE_CHECK(shape.num_kv_heads > 0 && shape.num_heads % shape.num_kv_heads == 0);
  return 2 * size_of(dtype) * shape.num_layers * shape.num_kv_heads * shape.head_size *
         shape.block_size;
}

KvCache::KvCache(const AttentionShape& shape, DType dtype, int num_blocks)
    : shape_(shape),
      dtype_(dtype),
      num_blocks_(num_blocks),
      block_bytes_(block_bytes(shape, dtype)),
      strip_bytes_(2 * size_of(dtype) * shape.head_size * strip_positions),
      memory_(num_blocks * block_bytes_, Pages::small),
      block_exponent_bytes_(block_bytes_ / strip_bytes_ * strip_positions * sizeof(KvExponents)),
      exponents_(num_blocks * block_exponent_bytes_, Pages::small),
      has_exponents_(shape.num_layers) {}

void KvCache::set_exponents(int layer, const std::byte* strip, int in_strip, KvExponents given) {
  if (!has_exponents(layer)) {
    if (given.key == 0 && given.value == 0) return;
    has_exponents_[layer] = true;
  }
  exponents(strip)[in_strip] = given;
}

void KvCache::copy(BlockCopy copy) const {
  std::memmove(memory_.data() + copy.to * block_bytes_, memory_.data() + copy.from * block_bytes_,
               block_bytes_);
  if (std::ranges::none_of(has_exponents_, [](bool has) { return has; })) return;
  std::memmove(exponents_.data() + copy.to * block_exponent_bytes_,
               exponents_.data() + copy.from * block_exponent_bytes_, block_exponent_bytes_);
}

void KvCache::discard(std::span<const BlockId> blocks) const {
  // A run of neighbours goes in one call, along with the pages that they share.
  for (std::size_t first = 0, end = 0; first < blocks.size(); first = end) {
    for (end = first + 1; end < blocks.size() && blocks[end] == blocks[end - 1] + 1;) ++end;
    TROUPE_CHECK(has(blocks[first]) && has(blocks[end - 1]));
    memory_.discard(blocks[first] * block_bytes_, (end - first) * block_bytes_);
  }
}

}  // namespace troupe::cpu
