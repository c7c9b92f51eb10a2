// The arithmetic of attention: a few queries over one tile of positions, and joining the tiles.
//
// Each tile's softmax is taken on its own, and a query's tiles are folded together in position
// order. So the bits are the same whether one thread does all the tiles or each goes to another,
// and a pass over a shared prefix can hand its totals to a private one between any two tiles.
#pragma once

#include <array>
#include <cstddef>

#include "cpu/attention/kv_cache.hpp"
#include "cpu/runtime/arithmetic.hpp"

namespace troupe::cpu {

/// Tile t covers the positions from t * tile_positions, whatever the step.
inline constexpr int tile_positions = 128;
inline constexpr int tile_strips = tile_positions / strip_positions;

/// From one query to the next, in floats. The spare line spreads them over the cache sets.
inline constexpr int query_stride = max_head_size + line_floats;

/// One query's softmax over some positions, before the division.
struct alignas(cache_line_bytes) Partial {
  float max_score;  ///< A position's weight is 2^(score - max_score).
  float weight;     ///< The sum of the weights; 0 if no position has been seen.
  /// The sum of weight * value. It comes last, so that a small head touches only the start.
  alignas(cache_line_bytes) float weighted[max_head_size];
};

/// What each position's stored key and value are to be multiplied by.
struct TileScales {
  float keys[tile_positions];
  float values[tile_positions];
};

using TileStrips = std::array<const std::byte*, tile_strips>;

/// What the two products prefetch as they take each strip, so that memory is busy during both.
struct Fetches {
  TileStrips early;  ///< While the keys are multiplied.
  TileStrips late;   ///< While the values are.
  int column_bytes;  ///< Each of those is this long for each element of a head.
};

struct AttentionTile {
  const float* queries;  ///< [count, query_stride], scaled so that scores are in base 2.
  const Range* visible;  ///< [count]: the positions that each sees.
  int count;
  int first_position;
  int head_size;
  DType dtype;
  const std::byte* const* keys;    ///< [tile_strips]; only those that are visible are read.
  const std::byte* const* values;  ///< Likewise.
  const Fetches& fetches;
  const TileScales* scales;  ///< Null for all ones, which gives the same bits.
};

/// Folds the tile into one Partial for each query.
void attend_tile(const AttentionTile& tile, Partial* totals);

/// Folds in the positions that follow those of `total`.
void fold_partial(const Partial& next, int head_size, Partial& total);

/// Writes the mean of the values, [head_size].
void finish_partial(const Partial& total, int head_size, float* out);

}  // namespace troupe::cpu
