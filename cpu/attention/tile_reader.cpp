#include "cpu/attention/tile_reader.hpp"

#include <algorithm>
#include <limits>
#include <span>

#include "cpu/attention/transpose.hpp"
#include "cpu/attention/widen_fp8.hpp"
#include "model/device/convert.hpp"

namespace troupe::cpu {
namespace {

int strip_start(const QueryRow& row, int tile, int strip) {
  const int last = (row.seen.end - 1) / strip_positions;
  return std::min(tile * tile_strips + strip, last) * strip_positions;
}

void widen_scales(const std::uint16_t* __restrict from, float* __restrict to) {
  for (int at = 0; at < strip_positions; ++at) to[at] = from_bf16(from[at]);
}

}  // namespace

TileReader::TileReader(const StoredHeads& stored, const AttentionShape& shape)
    : stored_(stored),
      is_latent_(shape.kind == KvKind::latent),
      is_fp8_(stored.dtype() == DType::fp8),
      dtype_(is_fp8_ ? DType::f16 : stored.dtype()),
      head_size_(shape.head_size),
      keys_bytes_(size_of(dtype_) * head_size_ * strip_positions) {}

TilePlace TileReader::find(const QueryRow& row, int kv_head, int tile) const {
  TilePlace place{&row, kv_head, tile, {}};
  for (int strip = 0; strip < tile_strips; ++strip) {
    place.strips[strip] = stored_.strip(row.table, strip_start(row, tile, strip), kv_head);
    __builtin_prefetch(place.strips[strip]);  // The walks to all their pages can then overlap.
    if (is_fp8_) __builtin_prefetch(&stored_.scales_of(place.strips[strip]));
  }
  return place;
}

void TileReader::open(const TilePlace& place, std::byte* room, OpenTile& tile) const {
  const int parts = is_latent_ ? 1 : 2;
  for (int strip = 0; strip < tile_strips; ++strip) {
    const std::byte* start = place.strips[strip];
    if (strip > 0 && start == place.strips[strip - 1]) {
      tile.keys[strip] = tile.keys[strip - 1];
      tile.values[strip] = tile.values[strip - 1];
      continue;
    }
    if (is_fp8_) {
      widen_fp8(start, parts * head_size_ * strip_positions, room);
      start = room;
      room += parts * keys_bytes_;
    }
    tile.keys[strip] = start;
    tile.values[strip] = start + (parts - 1) * keys_bytes_;
    if (is_latent_) {
      transpose_strip(start, dtype_, head_size_, room);
      tile.keys[strip] = room;
      room += keys_bytes_;
    }
  }
  tile.has_scales = is_fp8_ || stored_.has_exponents();
  if (is_fp8_) return read_scales(place, tile.scales);
  if (tile.has_scales) read_exponents(place, tile.scales);
}

Fetches TileReader::fetches(const OpenTile& open, const TilePlace& next) const {
  const int column_bytes = size_of(stored_.dtype()) * strip_positions;
  if (!is_fp8_ && !is_latent_) return {open.values, next.strips, column_bytes};
  // `open` reads a whole strip at once, so each product fetches half of the next.
  Fetches halves{next.strips, next.strips, is_latent_ ? column_bytes / 2 : column_bytes};
  for (const std::byte*& start : halves.late) start += halves.column_bytes * head_size_;
  return halves;
}

void TileReader::read_scales(const TilePlace& place, TileScales& scales) const {
  for (int strip = 0; strip < tile_strips; ++strip) {
    const StripScales& stored = stored_.scales_of(place.strips[strip]);
    widen_scales(stored.keys, scales.keys + strip * strip_positions);
    widen_scales(stored.values, scales.values + strip * strip_positions);
  }
}

void TileReader::read_exponents(const TilePlace& place, TileScales& scales) const {
  const QueryRow& row = *place.row;
  for (int strip = 0, at = 0; strip < tile_strips; ++strip) {
    const KvExponents* exponents =
        stored_.exponents(row.table, strip_start(row, place.tile, strip), place.kv_head);
    for (const auto [key, value] : std::span(exponents, strip_positions)) {
      scales.keys[at] =
          key == KvExponents::overflow ? std::numeric_limits<float>::quiet_NaN() : two_to_the(key);
      scales.values[at++] = two_to_the(value);
    }
  }
}

}  // namespace troupe::cpu
