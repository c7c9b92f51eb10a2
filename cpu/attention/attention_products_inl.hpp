// The two products of attention, for the queries of one register tile: the scores of their keys,
// and the weighted sums of their values.
#if defined(TROUPE_CPU_ATTENTION_PRODUCTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_ATTENTION_PRODUCTS_INL
#undef TROUPE_CPU_ATTENTION_PRODUCTS_INL
#else
#define TROUPE_CPU_ATTENTION_PRODUCTS_INL
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/attention/attention_tile.hpp"
#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

inline constexpr int score_stride = tile_positions + line_floats;

/// The queries of one register tile.
struct QueryGroup {
  const AttentionTile& tile;
  const float* queries;
  Range seen;     ///< By any of them.
  Range scored;   ///< The same, widened to whole pairs of vectors.
  float* scores;  ///< [queries, score_stride], and later the weights.
  Partial* partials;
};

/// The vectors across a product. Two give a few queries too few sums to hide the latency of a
/// multiply-add.
constexpr int width_for(int height) {
  return height <= 3 ? 4 : 2;
}

/// The sums of a product, in registers. Each is one chain, so its bits depend on neither size.
template <int Height, int Width>
struct ProductSums {
  Vector at[Height * Width];

  HWY_INLINE ProductSums() {
#pragma GCC unroll 24
    for (Vector& sum : at) sum = hn::Zero(floats);
  }

  /// Adds the outer product of a column and the vectors at `offset` from each of `starts`. The
  /// shorter side is the one held in registers.
  template <class Element>
  HWY_INLINE void add(const float* column, int stride, const Element* const* starts,
                      std::int64_t offset) {
    if constexpr (Height < Width) {
      Vector factors[Height];
#pragma GCC unroll 4
      for (int row = 0; row < Height; ++row) factors[row] = splat(column[row * stride]);
#pragma GCC unroll 4
      for (int across = 0; across < Width; ++across) {
        const Vector vector = load(starts[across] + offset);
#pragma GCC unroll 4
        for (int row = 0; row < Height; ++row)
          at[row * Width + across] = hn::MulAdd(factors[row], vector, at[row * Width + across]);
      }
    } else {
      const Vector left = load(starts[0] + offset);
      const Vector right = load(starts[1] + offset);
#pragma GCC unroll 12
      for (int row = 0; row < Height; ++row) {
        const Vector factor = splat(column[row * stride]);
        at[2 * row] = hn::MulAdd(factor, left, at[2 * row]);
        at[2 * row + 1] = hn::MulAdd(factor, right, at[2 * row + 1]);
      }
    }
  }

  /// `row_at` gives the place of each row.
  template <class RowAt>
  HWY_INLINE void write(const RowAt& row_at) const {
#pragma GCC unroll 24
    for (int index = 0; index < Height * Width; ++index)
      store(at[index], row_at(index / Width) + index % Width * lanes);
  }
};

template <class Element>
HWY_INLINE const Element* keys_at(const std::byte* const* strips, unsigned position) {
  return reinterpret_cast<const Element*>(strips[position / strip_positions]) +
         position % strip_positions;
}

template <class Element>
struct Score {
  template <int Height>
  static HWY_NOINLINE void run(const QueryGroup& group) {
    constexpr int width = width_for(Height);
    int at = group.scored.first;
    for (; at + width * lanes <= group.scored.end; at += width * lanes)
      multiply<Height, width>(group, at);
    if (width > 2 && at < group.scored.end) multiply<Height, 2>(group, at);
  }

  template <int Height, int Width>
  static HWY_INLINE void multiply(const QueryGroup& group, int first) {
    const std::int64_t head_size = group.tile.head_size;
    const Fetches& fetches = group.tile.fetches;
    const Element* starts[Width];
    const std::byte* ahead[Width];
#pragma GCC unroll 4
    for (int across = 0; across < Width; ++across) {
      // A strip that nobody sees may have no block. One that is seen stands in, and is masked.
      const int at = std::clamp(first + across * lanes, group.seen.first, group.seen.end - 1);
      starts[across] = keys_at<Element>(group.tile.keys, at / lanes * lanes);
      ahead[across] = fetches.early[at / strip_positions];
    }
    ProductSums<Height, Width> sums;
    const std::int64_t pace = fetches.column_bytes;
    for (std::int64_t step = 0; step < head_size; ++step) {
#pragma GCC unroll 4
      for (int across = 0; across < Width; across += std::max(1, strip_positions / lanes))
        prefetch_far(ahead[across] + step * pace);
      sums.add(group.queries + step, query_stride, starts, step * strip_positions);
    }
    sums.write([to = group.scores + first](int row) { return to + row * score_stride; });
  }
};

template <class Element>
struct Weigh {
  template <int Height>
  static HWY_NOINLINE void run(const QueryGroup& group) {
    constexpr int width = width_for(Height);
    const int head_size = group.tile.head_size;
    int column = 0;
    for (; width > 2 && column + width * lanes <= head_size; column += width * lanes)
      multiply<Height, width>(group, column, lanes);
    for (; column < head_size; column += pair_lanes)
      multiply<Height, 2>(group, column, column + lanes < head_size ? lanes : 0);
  }

  /// `apart` is from one vector to the next, or 0 where the head has only one left.
  template <int Height, int Width>
  static HWY_INLINE void multiply(const QueryGroup& group, int column, int apart) {
    const std::int64_t head_size = group.tile.head_size;
    const Fetches& fetches = group.tile.fetches;
    const std::int64_t column_bytes = fetches.column_bytes;
    const std::int64_t pace = Width * lanes * column_bytes / strip_positions;
    ProductSums<Height, Width> sums;
    for (std::int64_t at = group.seen.first; at < group.seen.end;) {
      const std::int64_t strip = at / strip_positions;
      const std::int64_t end =
          std::min<std::int64_t>(group.seen.end, (strip + 1) * strip_positions);
      const auto* row = reinterpret_cast<const Element*>(group.tile.values[strip]) +
                        at % strip_positions * head_size + column;
      // Each run of columns fetches its own stretch, which keeps memory evenly busy.
      const std::byte* ahead = fetches.late[strip] + column * column_bytes;
      for (; at < end; ++at, row += head_size, ahead += pace) {
#pragma GCC unroll 4
        for (int line = 0; line < Width * lanes * int{sizeof(Element)}; line += cache_line_bytes)
          prefetch_far(ahead + line);
        const Element* starts[Width];
#pragma GCC unroll 4
        for (int across = 0; across < Width; ++across) starts[across] = row + across * apart;
        sums.add(group.scores + at, score_stride, starts, 0);
      }
    }
    sums.write([to = group.partials, column](int row) { return to[row].weighted + column; });
  }
};

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
