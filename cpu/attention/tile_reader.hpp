// Finds a tile's strips in the cache, and brings them to the form that attention multiplies.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/attention/attention_plan.hpp"
#include "cpu/attention/attention_tile.hpp"
#include "cpu/attention/kv_cache.hpp"

namespace troupe::cpu {

/// One tile of one KV head, in the blocks of one row.
struct TilePlace {
  const QueryRow* row;
  int kv_head;
  int tile;
  /// The row's last strip stands in for those past its end, so that reading them is harmless.
  TileStrips strips;
};

struct OpenTile {
  TileStrips keys;
  TileStrips values;
  bool has_scales;
  TileScales scales;
};

class TileReader {
 public:
  /// What `open` needs: a tile's keys in float32, or its keys and values in float16.
  static constexpr std::int64_t room_bytes = sizeof(float) * tile_positions * max_head_size;

  TileReader(const StoredHeads& stored, const AttentionShape& shape);

  /// Of the keys and values that `open` gives.
  DType dtype() const { return dtype_; }

  TilePlace find(const QueryRow& row, int kv_head, int tile) const;
  /// 8-bit codes are widened in `room`, and the keys of latents are made there.
  void open(const TilePlace& place, std::byte* room, OpenTile& tile) const;
  /// What to prefetch while `open` is attended to, if `next` will follow.
  Fetches fetches(const OpenTile& open, const TilePlace& next) const;

 private:
  void read_scales(const TilePlace& place, TileScales& scales) const;
  void read_exponents(const TilePlace& place, TileScales& scales) const;

  const StoredHeads& stored_;
  bool is_latent_;
  bool is_fp8_;
  DType dtype_;
  int head_size_;
  int keys_bytes_;  ///< Of an open strip's keys, and as many of its values.
};

}  // namespace troupe::cpu
