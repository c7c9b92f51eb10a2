// Where in the cache's blocks each layer keeps its keys and values, or its recurrent state.
//
// All blocks are the same size, and any may serve any layer. So a block may hold what another kind
// of layer left there: until a layer has written its part, those bytes may be anything, NaN too.
#pragma once

#include <cstdint>
#include <vector>

#include "core/cache_groups.hpp"
#include "model/device/cache_fp8.hpp"
#include "model/device/tensor.hpp"

namespace troupe {

enum class KvKind : std::uint8_t {
  own,     ///< It stores a key and a value for each KV head.
  shared,  ///< It stores nothing, and reads what an earlier `own` layer stored in the same place.
  latent,  ///< It stores one vector, which is both the key and the value of its one KV head.
};

/// This rank's share of one layer's attention.
struct AttentionShape {
  int num_heads = 0;
  int num_kv_heads = 0;
  int head_size = 0;
  KvKind kind = KvKind::own;

  constexpr int query_width() const { return num_heads * head_size; }
  /// The queries, and then the keys and the values if it has its own.
  constexpr int qkv_width() const {
    return query_width() + (kind == KvKind::own ? 2 * num_kv_heads * head_size : 0);
  }
  /// What it reads of each position, in elements.
  constexpr int kv_width() const {
    return (kind == KvKind::latent ? 1 : 2) * num_kv_heads * head_size;
  }
  /// What one position takes in a cache of that type.
  constexpr std::int64_t kv_bytes(DType dtype) const {
    return size_of(dtype) * kv_width() +
           (dtype == DType::fp8 ? fp8::scale_bytes * num_kv_heads : 0);
  }

  bool operator==(const AttentionShape&) const = default;
};

/// A multiple of this many bytes: every block's size, and every offset in it.
inline constexpr int cache_alignment = 64;

struct CachePlace {
  int column = 0;           ///< Which block of a table's row, or of its state.
  std::int64_t offset = 0;  ///< In bytes, within that block.
};

/// It has `kv_bytes` for each of a block's positions, in an order that the device chooses.
struct KvLayer {
  AttentionShape shape;
  CachePlace place;
};

/// State is float32, in units of equal size that the op defines. No unit straddles two blocks.
struct StateLayer {
  int num_units = 0;
  std::int64_t unit_bytes = 0;
  CachePlace first;

  /// The units fill what is left of the first block, and then whole blocks from their start.
  constexpr CachePlace place_of(int unit, std::int64_t block_bytes) const {
    const auto in_first = static_cast<int>((block_bytes - first.offset) / unit_bytes);
    if (unit < in_first) return {first.column, first.offset + unit * unit_bytes};
    const auto per_block = static_cast<int>(block_bytes / unit_bytes);
    const int later = unit - in_first;
    return {first.column + 1 + later / per_block, later % per_block * unit_bytes};
  }
};

/// The ops name a layer by its index in one of the two lists.
struct CacheShape {
  int block_size = 0;  ///< Positions in a row of a table.
  std::int64_t block_bytes = 0;
  TableShape table;
  std::vector<KvLayer> kv_layers;
  std::vector<StateLayer> state_layers;
};

/// Like layers that all lie in one block, for checks that have no model.
inline CacheShape uniform_cache(const AttentionShape& shape, int num_layers, int block_size,
                                DType dtype) {
  CacheShape cache{.block_size = block_size};
  for (int layer = 0; layer < num_layers; ++layer) {
    cache.kv_layers.push_back({shape, {0, cache.block_bytes}});
    cache.block_bytes += shape.kv_bytes(dtype) * block_size;
  }
  return cache;
}

}  // namespace troupe
