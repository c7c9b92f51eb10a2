#include "cpu/norm/norm.hpp"

#include <cmath>
#include <utility>

#include "core/support/check.hpp"
#include "cpu/runtime/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/norm/norm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

float mean_of(const float* row, int width) {
  Vector sum = hn::Zero(floats);
  for (int at = 0; at < width; at += lanes) {
    sum += hn::IfThenElseZero(first_lanes(width - at), load(row + at));
  }
  return sum_of(sum) / width;
}

/// One over the root mean square about `centre`. If the squares overflow it is NaN, since zero
/// would pass for a row of zeros.
float norm_scale(Vector centre, const float* row, int width, float epsilon) {
  Vector sum = hn::Zero(floats);
  for (int at = 0; at < width; at += lanes) {
    const Vector offset = hn::IfThenElseZero(first_lanes(width - at), load(row + at) - centre);
    sum = hn::MulAdd(offset, offset, sum);
  }
  const float mean_square = sum_of(sum) / width;
  return mean_square < infinity ? 1 / std::sqrt(mean_square + epsilon) : not_a_number;
}

void add_normalized(float* residual, const float* delta, const NormSpec& norm, int width) {
  const Vector scale = splat(norm_scale(hn::Zero(floats), delta, width, norm.epsilon));
  const float* weight = norm.delta_weight.data();
  for (int at = 0; at < width; at += lanes) {
    const Vector unit = load(delta + at) * scale;
    store(hn::MulAdd(unit, load(weight + at), load(residual + at)), residual + at);
  }
}

}  // namespace

void add_and_normalize(float* residual, const float* delta, const NormSpec& norm, float* out,
                       int width) {
  if (delta != nullptr && !norm.delta_weight.empty()) {
    add_normalized(residual, delta, norm, width);
  } else if (delta != nullptr) {
    for (int at = 0; at < width; at += lanes) {
      store(load(residual + at) + load(delta + at), residual + at);
    }
  }
  if (norm.residual_scale != 1) {
    const Vector factor = splat(norm.residual_scale);
    for (int at = 0; at < width; at += lanes) store(load(residual + at) * factor, residual + at);
  }
  const Vector centre = splat(norm.kind == NormKind::layer ? mean_of(residual, width) : 0);
  const Vector scale =
      splat(norm.kind == NormKind::none ? 1 : norm_scale(centre, residual, width, norm.epsilon));
  const float* weight = norm.weight.data();
  const float* bias = norm.bias.data();
  for (int at = 0; at < width; at += lanes) {
    const Vector unit = (load(residual + at) - centre) * scale;
    store(hn::MulAdd(unit, load(weight + at), load(bias + at)), out + at);
  }
  if (!norm.replaces_residual) return;
  for (int at = 0; at < width; at += lanes) store(load(out + at), residual + at);
}

void normalize_groups(float* row, const NormSpec& norm, int width) {
  const int size = norm.group_size > 0 ? norm.group_size : width;
  const float* weight = norm.weight.data();
  const float* bias = norm.bias.data();
  for (int first = 0; first < width; first += size) {
    const Vector scale = splat(norm_scale(hn::Zero(floats), row + first, size, norm.epsilon));
    for (int at = first; at < first + size; at += lanes) {
      store_first(hn::MulAdd(load(row + at) * scale, load(weight + at), load(bias + at)),
                  first + size - at, row + at);
    }
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(add_and_normalize);
HWY_EXPORT(normalize_groups);

PaddedNorm::PaddedNorm(NormSpec given)
    : spec(std::move(given)), width(static_cast<int>(spec.weight.size())) {
  TROUPE_CHECK(spec.bias.empty() || std::ssize(spec.bias) == width);
  TROUPE_CHECK(spec.delta_weight.empty() || std::ssize(spec.delta_weight) == width);
  TROUPE_CHECK(spec.group_size == 0 || (spec.group_size > 0 && width % spec.group_size == 0));
  spec.weight.resize(width + line_floats);
  spec.bias.resize(spec.weight.size());
  if (!spec.delta_weight.empty()) spec.delta_weight.resize(spec.weight.size());
}

void add_norm_row(float* residual, const float* delta, const PaddedNorm& norm, float* out) {
  HWY_DYNAMIC_DISPATCH(add_and_normalize)(residual, delta, norm.spec, out, norm.width);
}

void normalize_row(float* row, const PaddedNorm& norm) {
  HWY_DYNAMIC_DISPATCH(normalize_groups)(row, norm.spec, norm.width);
}

}  // namespace troupe::cpu
#endif
