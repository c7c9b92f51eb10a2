#include "cpu/recurrent/scan.hpp"

#include <algorithm>
#include <cmath>

#include "core/support/check.hpp"
#include "cpu/recurrent/without_subnormals.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrent/scan.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

// A band of state and the queries and keys of this many rows share the first-level cache.
constexpr int run_rows = 8;
// Enough sums to keep the multipliers busy.
constexpr int band_vectors = 4;

/// One head at one position. With q and k as they are stored, and S before it decays:
/// u = gain * (v - recall * S'k); S = decay * S + k (x) u; out = query_scale * S'q + skip * v.
struct Update {
  const float* query;
  const float* key;
  const float* value;
  float* out;
  float decay;
  float gain;
  float recall;
  float query_scale;
  float skip;
};

/// If the squares overflow it is NaN, since zero would pass for a row of zeros.
float inverse_length(const float* values, int size) {
  Vector sum = hn::Zero(floats);
  for (int at = 0; at < size; at += lanes) {
    const Vector value = hn::IfThenElseZero(first_lanes(size - at), load(values + at));
    sum = hn::MulAdd(value, value, sum);
  }
  const float squares = sum_of(sum);
  return squares < infinity ? 1 / std::sqrt(squares + 1e-6F) : not_a_number;
}

float softplus(float x) {
  if (!std::isfinite(x)) return not_a_number;
  return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x)));
}

float sigmoid(float x) {
  return std::isfinite(x) ? 1 / (1 + std::exp(-x)) : not_a_number;
}

Update update_at(const ScanJob& job, int row, int head) {
  const ScanShape& shape = job.spec.shape;
  const int key_head = head / (shape.num_heads / shape.num_key_heads);
  const float* query = job.qkv[row] + key_head * shape.key_size;
  const float step = softplus(job.gates[row][head] + job.spec.dt_bias[head]);
  Update update{.query = query,
                .key = query + shape.key_width(),
                .value = job.qkv[row] + 2 * shape.key_width() + head * shape.value_size,
                .out = job.out[row] + head * shape.value_size,
                .decay = std::exp(-job.spec.rate[head] * step),
                .gain = step,
                .query_scale = 1};
  if (shape.kind == ScanKind::selective) {
    update.skip = job.spec.skip[head];
    return update;
  }
  const float key_scale = inverse_length(update.key, shape.key_size);
  update.gain = sigmoid(job.gates[row][shape.num_heads + head]) * key_scale;
  update.recall = update.decay * key_scale;
  update.query_scale =
      inverse_length(query, shape.key_size) / std::sqrt(static_cast<float>(shape.key_size));
  return update;
}

/// Advances the band of `Count` vectors that starts at `column`. Columns never mix, and each sum
/// runs down its column in order.
template <int Count, class Tag>
HWY_INLINE void advance_band(Tag tag, const Update& update, const ScanShape& shape, int column,
                             float* band) {
  constexpr int step = hn::MaxLanes(Tag());
  constexpr int width = Count * step;
  const int size = shape.key_size;
  const float* const keys = update.key;
  const float* const queries = update.query;
  hn::Vec<Tag> sums[Count];
  hn::Vec<Tag> added[Count];
#pragma GCC unroll 4
  for (auto& sum : sums) sum = hn::Zero(tag);
  for (int at = 0; shape.kind == ScanKind::delta_rule && at < size; ++at) {
    const auto key = hn::Set(tag, keys[at]);
#pragma GCC unroll 4
    for (int part = 0; part < Count; ++part)
      sums[part] = hn::MulAdd(key, hn::LoadU(tag, band + at * width + part * step), sums[part]);
  }
#pragma GCC unroll 4
  for (int part = 0; part < Count; ++part) {
    const auto value = hn::LoadU(tag, update.value + column + part * step);
    added[part] =
        hn::Set(tag, update.gain) * hn::NegMulAdd(hn::Set(tag, update.recall), sums[part], value);
    sums[part] = hn::Zero(tag);
  }
  const auto decay = hn::Set(tag, update.decay);
  for (int at = 0; at < size; ++at, band += width) {
    const auto key = hn::Set(tag, keys[at]);
    const auto query = hn::Set(tag, queries[at]);
#pragma GCC unroll 4
    for (int part = 0; part < Count; ++part) {
      // The next band follows in memory, and in a decode step it has to come from there.
      if (part * step % line_floats == 0) prefetch_far(band + size * width + part * step);
      const auto state = hn::MulAdd(key, added[part], decay * hn::LoadU(tag, band + part * step));
      hn::StoreU(state, tag, band + part * step);
      sums[part] = hn::MulAdd(query, state, sums[part]);
    }
  }
#pragma GCC unroll 4
  for (int part = 0; part < Count; ++part) {
    const int at = column + part * step;
    const auto skipped = hn::Set(tag, update.skip) * hn::LoadU(tag, update.value + at);
    hn::StoreU(hn::MulAdd(hn::Set(tag, update.query_scale), sums[part], skipped), tag,
               update.out + at);
  }
}

/// Takes the columns from `column` on for as long as they fill a band, and returns where it ended.
template <int Count, class Tag>
HWY_INLINE int advance_bands(Tag tag, std::span<const Update> updates, const ScanShape& shape,
                             int column, float* state) {
  constexpr int width = Count * hn::MaxLanes(Tag());
  for (; column + width <= shape.value_size; column += width) {
    for (const Update& update : updates)
      advance_band<Count>(tag, update, shape, column, state + column * shape.key_size);
  }
  return column;
}

}  // namespace

void scan_head(const ScanJob& job, const Segment& segment, int head) {
  const ScanShape shape = job.spec.shape;
  float* state = job.state.unit(segment, head);
  if (segment.first_position == 0) std::fill_n(state, shape.unit_floats(), 0.0F);
  const int end = segment.first_row + segment.num_rows;
  for (int row = segment.first_row; row < end;) {
    Update updates[run_rows];
    int count = 0;
    float* snapshot = nullptr;
    for (; count < run_rows && row < end && snapshot == nullptr; ++row) {
      updates[count++] = update_at(job, row, head);
      snapshot = job.state.snapshot(row, head);
    }
    const std::span<const Update> run(updates, count);
    int column = advance_bands<band_vectors>(floats, run, shape, 0, state);
    column = advance_bands<1>(floats, run, shape, column, state);
    advance_bands<1>(hn::CappedTag<float, 1>(), run, shape, column, state);
    if (snapshot != nullptr) std::copy_n(state, shape.unit_floats(), snapshot);
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(scan_head);

void check_scan(const ScanSpec& spec) {
  const ScanShape& shape = spec.shape;
  TROUPE_CHECK(shape.num_key_heads > 0 && shape.num_heads % shape.num_key_heads == 0);
  TROUPE_CHECK(shape.num_heads > 0 && shape.key_size > 0 && shape.value_size > 0);
  TROUPE_CHECK(std::ssize(spec.rate) == shape.num_heads);
  TROUPE_CHECK(std::ssize(spec.dt_bias) == shape.num_heads);
  TROUPE_CHECK(shape.kind == ScanKind::delta_rule || std::ssize(spec.skip) == shape.num_heads);
}

void scan_rows(const ScanJob& job, ThreadPool& pool) {
  const int heads = job.spec.shape.num_heads;
  job.state.check_units(heads, job.spec.shape.unit_floats());
  const std::span<const Segment> segments = job.state.batch.segments();
  pool.run(static_cast<int>(segments.size()) * heads, [&](int task, int) {
    [[maybe_unused]] const WithoutSubnormals mode;
    HWY_DYNAMIC_DISPATCH(scan_head)(job, segments[task / heads], task % heads);
  });
}

}  // namespace troupe::cpu
#endif
