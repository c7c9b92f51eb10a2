#include "cpu/attention/attention_tile.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/attention_tile.cpp"
#include <hwy/foreach_target.h>

#include "cpu/attention/attention_products_inl.hpp"
#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE void scale_by_position(float* scores, Range scored, const float* scales) {
  for (int at = scored.first; at < scored.end; at += lanes) {
    store(load(scores + at) * load(scales + at), scores + at);
  }
}

/// Those of positions that the query does not see get weights of exactly 0, so it makes no
/// difference how far its neighbours have widened `scored`.
HWY_INLINE void mask_scores(float* scores, Range scored, Range visible) {
  if (visible.first <= scored.first && visible.end >= scored.end) return;
  for (int at = scored.first; at < scored.end; at += lanes) {
    if (at >= visible.first && at + lanes <= visible.end) continue;
    const Mask seen = hn::AndNot(first_lanes(visible.first - at), first_lanes(visible.end - at));
    store(hn::IfThenElse(seen, load(scores + at), splat(-infinity)), scores + at);
  }
}

/// Turns scores into weights. It takes the queries side by side, since each alone is a long chain.
struct Softmax {
  template <int Height>
  static HWY_NOINLINE void run(const QueryGroup& group) {
    const Range scored = group.scored;
    float* const scores = group.scores;
    Vector totals[Height];
#pragma GCC unroll 16
    for (int row = 0; row < Height; ++row) totals[row] = splat(-max_float);
    for (int at = scored.first; at < scored.end; at += lanes) {
#pragma GCC unroll 16
      for (int row = 0; row < Height; ++row)
        totals[row] = hn::Max(totals[row], load(scores + row * score_stride + at));
    }
    float greatest[Height];
#pragma GCC unroll 16
    for (int row = 0; row < Height; ++row) greatest[row] = max_of(totals[row]);
    for (int row = 0; row < Height; ++row)
      totals[row] = exponentiate(scores + row * score_stride, scored, splat(greatest[row]));
#pragma GCC unroll 16
    for (int row = 0; row < Height; ++row) {
      group.partials[row].max_score = greatest[row];
      group.partials[row].weight = sum_of(totals[row]);
    }
  }

  static HWY_INLINE Vector exponentiate(float* scores, Range scored, Vector greatest) {
    Vector sum = hn::Zero(floats);
    for (int at = scored.first; at < scored.end; at += pair_lanes) {
      const Vector left = power_of_two(load(scores + at) - greatest);
      const Vector right = power_of_two(load(scores + at + lanes) - greatest);
      store(left, scores + at);
      store(right, scores + at + lanes);
      sum += left + right;
    }
    return sum;
  }
};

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
  const QueryGroup group{tile,    tile.queries + queries.first * query_stride, seen, scored, scores,
                         partials};
  run_with_height<Score<Element>>(queries.size(), group);
  for (int row = 0; row < queries.size(); ++row) {
    float* own = scores + row * score_stride;
    if (tile.scales != nullptr) scale_by_position(own, scored, tile.scales->keys);
    mask_scores(own, scored, tile.visible[queries.first + row].shifted(-tile.first_position));
  }
  run_with_height<Softmax>(queries.size(), group);
  for (int row = 0; tile.scales != nullptr && row < queries.size(); ++row)
    scale_by_position(scores + row * score_stride, scored, tile.scales->values);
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
