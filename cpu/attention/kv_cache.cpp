#include "cpu/attention/kv_cache.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "cpu/runtime/arithmetic.hpp"

namespace troupe::cpu {

void require_head_size(const AttentionShape& shape) {
  if (shape.head_size <= 0 || shape.head_size % line_floats != 0 ||
      shape.head_size > max_head_size) {
    throw SetupError(fmt::format("the head size is {}, but the CPU needs a multiple of {} up to {}",
                                 shape.head_size, line_floats, max_head_size));
  }
}

StoredHeads::StoredHeads(const BlockStore& blocks, const KvLayer& layer, DType dtype)
    : blocks_(blocks),
      dtype_(dtype),
      block_size_(blocks.shape().block_size),
      first_entry_(blocks.shape().table.state_width + layer.place.column),
      row_width_(blocks.shape().table.row_width),
      offset_(layer.place.offset),
      strip_bytes_(layer.shape.kv_bytes(dtype) / layer.shape.num_kv_heads * strip_positions),
      heads_in_block_(layer.shape.num_kv_heads * block_size_),
      exponents_(blocks.size() * heads_in_block_ * sizeof(KvExponents), Pages::small) {
  TROUPE_CHECK(layer.place.column >= 0 && layer.place.column < row_width_);
  const std::int64_t bytes = heads_in_block_ / strip_positions * strip_bytes_;
  TROUPE_CHECK(offset_ >= 0 && offset_ + bytes <= blocks.shape().block_bytes);
}

void StoredHeads::set_exponents(const BlockId* table, int position, int kv_head,
                                KvExponents given) {
  if (!has_exponents_) {
    if (given.key == 0 && given.value == 0) return;
    has_exponents_ = true;
  }
  *exponents(table, position, kv_head) = given;
}

void StoredHeads::copy_exponents(BlockCopy copy) const {
  if (!has_exponents_) return;
  std::memmove(exponents_of(copy.to), exponents_of(copy.from),
               heads_in_block_ * sizeof(KvExponents));
}

KvCache::KvCache(const BlockStore& blocks, DType dtype) : shape_(blocks.shape()) {
  TROUPE_CHECK(shape_.block_size % strip_positions == 0);
  for (const KvLayer& layer : shape_.kv_layers) {
    const AttentionShape& heads = layer.shape;
    require_head_size(heads);
    TROUPE_CHECK(heads.num_kv_heads > 0 && heads.num_heads % heads.num_kv_heads == 0);
    TROUPE_CHECK(heads.kind != KvKind::latent || heads.num_kv_heads == 1);
    by_layer_.push_back(heads.kind == KvKind::shared ? find_source(layer)
                                                     : &stored_.emplace_back(blocks, layer, dtype));
  }
}

StoredHeads* KvCache::find_source(const KvLayer& reader) const {
  const auto source = std::ranges::find_if(shape_.kv_layers, [&](const KvLayer& layer) {
    return layer.shape.kind == KvKind::own && layer.place.column == reader.place.column &&
           layer.place.offset == reader.place.offset;
  });
  const auto index = source - shape_.kv_layers.begin();
  TROUPE_CHECK(index < std::ssize(by_layer_));
  TROUPE_CHECK(source->shape.num_kv_heads == reader.shape.num_kv_heads &&
               source->shape.head_size == reader.shape.head_size);
  return by_layer_[index];
}

void KvCache::copy_exponents(BlockCopy copy) const {
  for (const StoredHeads& heads : stored_) heads.copy_exponents(copy);
}

}  // namespace troupe::cpu
