// The activation functions. None makes a finite number of NaN or infinity.
#if defined(TROUPE_CPU_ACTIVATION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_ACTIVATION_INL
#undef TROUPE_CPU_ACTIVATION_INL
#else
#define TROUPE_CPU_ACTIVATION_INL
#endif

#include <numbers>

#include "cpu/runtime/simd_inl.hpp"
#include "model/device/device.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// `value` where `source` is finite, and NaN elsewhere.
HWY_INLINE Vector if_finite(Vector source, Vector value) {
  return hn::MulAdd(source, hn::Zero(floats), value);
}

/// x / (1 + 2^-z), arranged so that the power cannot overflow.
HWY_INLINE Vector times_sigmoid(Vector x, Vector z) {
  const Vector power = power_of_two(hn::Neg(hn::Abs(z)));
  return hn::IfThenElse(hn::Lt(z, hn::Zero(floats)), x * power, x) / (splat(1) + power);
}

HWY_INLINE Vector silu(Vector x) {
  return times_sigmoid(x, x * splat(log2_e));
}

/// (1 + tanh(u)) / 2 is the sigmoid of 2u, where u = sqrt(2 / pi) * (x + 0.044715 x^3).
HWY_INLINE Vector gelu_tanh(Vector x) {
  constexpr float slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * std::numbers::log2e;
  return times_sigmoid(x, x * hn::MulAdd(x * x, splat(0.044715F * slope), splat(slope)));
}

/// max(x, 0) - |x| * t, where t is the normal distribution's tail beyond |x|. log2(t) is nearly a
/// parabola, and this fit to it leaves the result within 6e-7. It falls for ever, so t reaches 0.
HWY_INLINE Vector gelu(Vector x) {
  const Vector size = hn::Abs(x);
  Vector series = hn::MulAdd(splat(-0.000491614956F), size, splat(0.00722390507F));
  series = hn::MulAdd(series, size, splat(-0.0522095017F));
  series = hn::MulAdd(series, size, splat(-0.459531756F));
  series = hn::MulAdd(series, size, splat(-1.15102275F));
  const Vector tail = power_of_two(hn::MulAdd(series, size, splat(-1)));
  return hn::NegMulAdd(size, tail, hn::Max(x, hn::Zero(floats)));
}

HWY_INLINE Vector relu(Vector x) {
  return if_finite(x, hn::Max(x, hn::Zero(floats)));
}

/// Near zero the quotient would cancel its own digits, so Taylor's series stands in.
HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector power = power_of_two(hn::Abs(x) * splat(-2 * log2_e));
  const Vector quotient = hn::CopySign((splat(1) - power) / (splat(1) + power), x);
  const Vector square = x * x;
  Vector series = hn::MulAdd(square, splat(62.0F / 2835), splat(-17.0F / 315));
  series = hn::MulAdd(square, series, splat(2.0F / 15));
  series = hn::MulAdd(square, series, splat(-1.0F / 3));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.25F)), hn::MulAdd(x * square, series, x),
                        quotient);
}

HWY_INLINE Vector clamped_silu(Vector gate, Vector other, float limit, float slope) {
  const Vector capped = if_finite(gate, hn::Min(gate, splat(limit)));
  const Vector clamped = if_finite(other, hn::Min(hn::Max(other, splat(-limit)), splat(limit)));
  return times_sigmoid(capped, capped * splat(slope * log2_e)) * (clamped + splat(1));
}

/// For any activation but `clamped_silu`, which takes two products.
HWY_INLINE Vector activate(Activation activation, float limit, Vector x) {
  if (activation == Activation::none) return x;
  if (activation == Activation::silu) return silu(x);
  if (activation == Activation::gelu_tanh) return gelu_tanh(x);
  if (activation == Activation::gelu) return gelu(x);
  if (activation == Activation::relu) return relu(x);
  if (activation == Activation::relu_squared) return relu(x) * relu(x);
  if (activation == Activation::sigmoid)
    return if_finite(x, times_sigmoid(splat(1), x * splat(log2_e)));
  return if_finite(x, splat(limit) * hyperbolic_tangent(x / splat(limit)));
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
