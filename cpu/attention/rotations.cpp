#include "cpu/attention/rotations.hpp"

#include <cmath>

#include "core/support/check.hpp"
#include "cpu/attention/rope.hpp"
#include "model/device/rotation.hpp"

namespace troupe::cpu {

void Rotations::reserve(int max_rows) {
  TROUPE_CHECK(spec_.query_period > 0);
  rotations_.resize(std::int64_t{max_rows} * width());
  query_scales_.resize(max_rows, 1);
}

void Rotations::compute(std::span<const std::int32_t> positions, ThreadPool& pool) {
  if (is_computed_) return;
  pool.for_each_row(static_cast<int>(positions.size()), [&](int row) {
    compute_rotation(spec_, positions[row], rotations_.data() + std::int64_t{row} * width());
    if (spec_.query_growth == 0) return;
    const int periods = positions[row] / spec_.query_period;
    query_scales_[row] = 1 + spec_.query_growth * std::log1p(static_cast<float>(periods));
  });
  is_computed_ = true;
}

void Rotations::turn_keys(int row, float* heads, int count, int head_size) const {
  rotate_heads(heads, count, head_size, rotations_.data() + std::int64_t{row} * width(),
               width() / 2);
}

void Rotations::turn_queries(int row, float* heads, int count, int head_size) const {
  turn_keys(row, heads, count, head_size);
  if (const float scale = query_scales_[row]; scale != 1) {
    for (float& value : std::span(heads, count * head_size)) value *= scale;
  }
}

}  // namespace troupe::cpu
