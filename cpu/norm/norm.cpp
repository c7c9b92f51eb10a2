#include "cpu/norm/norm.hpp"

#include <cmath>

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
  const Vector centre = splat(norm.kind == NormKind::layer ? mean_of(residual, width) : 0);
  const Vector scale = splat(norm_scale(centre, residual, width, norm.epsilon));
  const float* weight = norm.weight.data();
  const float* bias = norm.bias.data();
  for (int at = 0; at < width; at += lanes) {
    const Vector unit = (load(residual + at) - centre) * scale;
    store(hn::MulAdd(unit, load(weight + at), load(bias + at)), out + at);
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(add_and_normalize);

NormSpec pad_norm(NormSpec spec) {
  TROUPE_CHECK(spec.bias.empty() || spec.bias.size() == spec.weight.size());
  TROUPE_CHECK(spec.delta_weight.empty() || spec.delta_weight.size() == spec.weight.size());
  spec.weight.resize(round_up(spec.weight.size(), line_floats));
  spec.bias.resize(spec.weight.size());
  if (!spec.delta_weight.empty()) spec.delta_weight.resize(spec.weight.size());
  return spec;
}

void add_norm_row(float* residual, const float* delta, const NormSpec& norm, float* out,
                  int width) {
  HWY_DYNAMIC_DISPATCH(add_and_normalize)(residual, delta, norm, out, width);
}

}  // namespace troupe::cpu
#endif
