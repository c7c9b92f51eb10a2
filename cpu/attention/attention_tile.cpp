#include "cpu/attention/attention_tile.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/attention_tile.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

constexpr int score_stride = tile_positions + line_floats;

/// The queries of one register tile.
struct Group {
  const AttentionTile& tile;
  const float* queries;
  Range seen;     ///< By any of them.
  Range scored;   ///< The same, widened to whole pairs of vectors.
  float* scores;  ///< [queries, score_stride], and later the weights.
  Partial* partials;
};

struct Column {
  const float* top;
  int stride;

  float operator[](int row) const { return top[row * stride]; }
};

template <class Element>
HWY_INLINE const Element* keys_at(const std::byte* const* strips, unsigned position) {
  return reinterpret_cast<const Element*>(strips[position / strip_positions]) +
         position % strip_positions;
}

/// The steps of a product between two rounds of prefetching.
constexpr int unrolled = 4;

template <int Count, class Element>
HWY_INLINE void prefetch_run(const Element* first) {
#pragma GCC unroll 8
  for (int at = 0; at < Count; at += cache_line_bytes / sizeof(Element)) prefetch_far(first + at);
}

/// Also fetches what follows the keys, which in a strip is the values that are needed next.
template <class Element>
struct Score {
  template <int Height>
  static HWY_NOINLINE void run(const Group& group) {
    const int head_size = group.tile.head_size;
    const int values = head_size * strip_positions;
    for (int at = group.scored.first; at < group.scored.end; at += pair_lanes) {
      // A strip that nobody sees may have no block. Its neighbour stands in, and is masked.
      const int left_at = at + lanes <= group.seen.first ? at + lanes : at;
      const int right_at = at + lanes >= group.seen.end ? at : at + lanes;
      const auto* left = keys_at<Element>(group.tile.keys, left_at);
      const auto* right = keys_at<Element>(group.tile.keys, right_at);
      RegisterTile<Height> sums;
      for (int first = 0; first < head_size; first += unrolled) {
        prefetch_run<unrolled * strip_positions>(left + values);
        if (lanes == strip_positions) prefetch_run<unrolled * strip_positions>(right + values);
#pragma GCC unroll 4
        for (int step = 0; step < unrolled; ++step) {
          sums.add(Column{group.queries + first + step, query_stride},
                   load(left + step * strip_positions), load(right + step * strip_positions));
        }
        left += unrolled * strip_positions;
        right += unrolled * strip_positions;
      }
      sums.write(group.scores + at, score_stride);
    }
  }
};

/// Also fetches the keys of the next tile.
template <class Element>
struct Weigh {
  template <int Height>
  static HWY_NOINLINE void run(const Group& group) {
    const int head_size = group.tile.head_size;
    for (int column = 0; column < head_size; column += pair_lanes) {
      const int right = column + lanes < head_size ? lanes : 0;
      RegisterTile<Height> sums;
      for (int at = group.seen.first; at < group.seen.end;) {
        const int strip = at / strip_positions;
        const int end = std::min(group.seen.end, (strip + 1) * strip_positions);
        const int offset = at % strip_positions * head_size + column;
        const auto* row = reinterpret_cast<const Element*>(group.tile.values[strip]) + offset;
        // Each run of columns fetches its own stretch of the keys, which keeps memory evenly busy.
        const auto* next = reinterpret_cast<const Element*>(group.tile.next_strips[strip]) +
                           column * strip_positions;
        for (; at + unrolled <= end; at += unrolled, next += unrolled * pair_lanes) {
          prefetch_run<unrolled * pair_lanes>(next);
#pragma GCC unroll 2  // With more, g++ spills the sums.
          for (int step = 0; step < unrolled; ++step, row += head_size) {
            sums.add(Column{group.scores + at + step, score_stride}, load(row), load(row + right));
          }
        }
        for (; at < end; ++at, row += head_size) {
          sums.add(Column{group.scores + at, score_stride}, load(row), load(row + right));
        }
      }
#pragma GCC unroll 16
      for (int row = 0; row < Height; ++row)
        sums.write_row(row, group.partials[row].weighted + column);
    }
  }
};

HWY_INLINE void scale_by_position(float* scores, Range scored, const float* scales) {
  for (int at = scored.first; at < scored.end; at += lanes) {
    store(load(scores + at) * load(scales + at), scores + at);
  }
}

/// Turns one query's scores into weights. Those of positions that it does not see are exactly 0,
/// so it makes no difference how far its neighbours have widened `scored`.
HWY_INLINE void softmax(float* scores, Range scored, Range visible, Partial& partial) {
  const bool masked = visible.first > scored.first || visible.end < scored.end;
  Vector greatest = splat(-max_float);
  for (int at = scored.first; at < scored.end; at += lanes) {
    Vector score = load(scores + at);
    if (masked) {
      const Mask seen = hn::AndNot(first_lanes(visible.first - at), first_lanes(visible.end - at));
      score = hn::IfThenElse(seen, score, splat(-infinity));
      store(score, scores + at);
    }
    greatest = hn::Max(greatest, score);
  }
  greatest = hn::MaxOfLanes(floats, greatest);
  Vector sum = hn::Zero(floats);
  for (int at = scored.first; at < scored.end; at += lanes) {
    const Vector weight = power_of_two(load(scores + at) - greatest);
    store(weight, scores + at);
    sum += weight;
  }
  partial.max_score = hn::GetLane(greatest);
  partial.weight = sum_of(sum);
}

}  // namespace

void fold(const Partial& next, int head_size, Partial& total) {
  if (next.weight == 0) return;
  if (total.weight == 0) {
    for (int at = 0; at < head_size; at += lanes) {
      store(load(next.weighted + at), total.weighted + at);
    }
    total.max_score = next.max_score;
    total.weight = next.weight;
    return;
  }
  const float max_score = std::max(total.max_score, next.max_score);
  const Vector old_scale = power_of_two(splat(total.max_score - max_score));
  const Vector new_scale = power_of_two(splat(next.max_score - max_score));
  for (int at = 0; at < head_size; at += lanes) {
    store(hn::MulAdd(load(next.weighted + at), new_scale, load(total.weighted + at) * old_scale),
          total.weighted + at);
  }
  total.max_score = max_score;
  total.weight = next.weight * hn::GetLane(new_scale) + total.weight * hn::GetLane(old_scale);
}

void finish(const Partial& total, int head_size, float* out) {
  const Vector scale = splat(1 / total.weight);
  for (int at = 0; at < head_size; at += lanes) {
    // Adding zero turns -0 into 0, as a masked position's product may or may not have done.
    store(hn::MulAdd(load(total.weighted + at), scale, hn::Zero(floats)), out + at);
  }
}

template <class Element>
void attend_group(const AttentionTile& tile, Range queries, Partial* totals) {
  Range seen = tile.visible[queries.first];
  for (int query = queries.first + 1; query < queries.end; ++query)
    seen = seen.joined(tile.visible[query]);
  seen = seen.shifted(-tile.first_position);
  seen = {std::max(seen.first, 0), std::min(seen.end, tile_positions)};
  if (seen.size() <= 0) return;
  alignas(cache_line_bytes) float scores[tile_rows * score_stride];
  Partial partials[tile_rows];
  const Range scored{seen.first / pair_lanes * pair_lanes, round_up(seen.end, pair_lanes)};
  const Group group{tile,    tile.queries + queries.first * query_stride, seen, scored, scores,
                    partials};
  run_with_height<Score<Element>>(queries.size(), group);
  for (int row = 0; row < queries.size(); ++row) {
    float* own = scores + row * score_stride;
    if (tile.scales != nullptr) scale_by_position(own, scored, tile.scales->keys);
    softmax(own, scored, tile.visible[queries.first + row].shifted(-tile.first_position),
            partials[row]);
    if (tile.scales != nullptr) scale_by_position(own, scored, tile.scales->values);
  }
  run_with_height<Weigh<Element>>(queries.size(), group);
  for (int row = 0; row < queries.size(); ++row) {
    fold(partials[row], tile.head_size, totals[queries.first + row]);
  }
}

void attend_groups(const AttentionTile& tile, Partial* totals) {
  const int groups = divide_up(tile.count, tile_rows);
  const auto attend = tile.dtype == DType::f16 ? attend_group<Half> : attend_group<float>;
  for (int group = 0; group < groups; ++group) {
    attend(tile, Range{0, tile.count}.part(group, groups), totals);
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(attend_groups);
HWY_EXPORT(fold);
HWY_EXPORT(finish);

void attend_tile(const AttentionTile& tile, Partial* totals) {
  HWY_DYNAMIC_DISPATCH(attend_groups)(tile, totals);
}

void fold_partial(const Partial& next, int head_size, Partial& total) {
  HWY_DYNAMIC_DISPATCH(fold)(next, head_size, total);
}

void finish_partial(const Partial& total, int head_size, float* out) {
  HWY_DYNAMIC_DISPATCH(finish)(total, head_size, out);
}

}  // namespace troupe::cpu
#endif
