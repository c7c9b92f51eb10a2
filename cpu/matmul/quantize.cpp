#include "cpu/matmul/quantize.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/quantize.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matmul/rounding_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<std::int16_t, Floats> shorts;
constexpr float max_activation = 32767;

static_assert(max_byte * max_activation * group_inputs < 0x1p31, "a group's sum fits 32 bits");

/// The weights of two inputs become the two bytes of a 16-bit lane.
HWY_INLINE void store_weights(Vector first, Vector second, Vector reciprocal, std::int16_t* to) {
  const Integers low = hn::NearestInt(first * reciprocal) & hn::Set(ints, 0xff);
  const Integers high = hn::ShiftLeft<8>(hn::NearestInt(second * reciprocal));
  hn::StoreU(hn::DemoteTo(shorts, high | low), shorts, to);
}

template <class Weight>
void quantize_group(const Weight* from, std::byte* to) {
  VectorPair greatest{splat(0), splat(0)};
  for (int input = 0; input < group_inputs; ++input) {
    const VectorPair weights = load_pair(from + input * pair_lanes);
    greatest = {hn::Max(greatest.left, hn::Abs(weights.left)),
                hn::Max(greatest.right, hn::Abs(weights.right))};
  }
  const Integers left_bits = weight_scale_bits(greatest.left);
  const Integers right_bits = weight_scale_bits(greatest.right);
  store_scales(left_bits, right_bits, to);

  const Vector left = splat(1) / hn::BitCast(floats, left_bits);
  const Vector right = splat(1) / hn::BitCast(floats, right_bits);
  auto* out = reinterpret_cast<std::int16_t*>(to);
  for (int input = 0; input < group_inputs; input += 2, out += pair_lanes) {
    const VectorPair first = load_pair(from + input * pair_lanes);
    const VectorPair second = load_pair(from + (input + 1) * pair_lanes);
    store_weights(first.left, second.left, left, out);
    store_weights(first.right, second.right, right, out + lanes);
  }
}

}  // namespace

void quantize_groups(const std::byte* panel, DType dtype, int inputs, std::byte* to) {
  for_each_group(panel, dtype, inputs, to,
                 [](const auto* from, std::byte* group) HWY_ATTR { quantize_group(from, group); });
}

void quantize_activations(const float* row, int width, float* to) {
  const int whole = width / pair_lanes * pair_lanes;
  Vector even = splat(0);
  Vector odd = even;
  for (int at = 0; at < whole; at += pair_lanes) {
    even = hn::Max(even, hn::Abs(load(row + at)));
    odd = hn::Max(odd, hn::Abs(load(row + at + lanes)));
  }
  for (int at = whole; at < width; at += lanes) {
    even = hn::Max(even, hn::Abs(load_or_zero(row, at, width)));
  }
  const float scale = std::max(max_of(hn::Max(even, odd)) / max_activation, min_scale);
  const Vector reciprocal = splat(1 / scale);
  auto* out = reinterpret_cast<std::int16_t*>(to);
  FiniteCheck check;
  for (int at = 0; at < 2 * quantized_words(width); at += lanes) {
    const Vector value = load_or_zero(row, at, width);
    check.add(value);
    hn::StoreU(hn::DemoteTo(shorts, hn::NearestInt(value * reciprocal)), shorts, out + at);
  }
  to[quantized_words(width)] = check.passed() ? scale : not_a_number;
}

void round_activations(const float* row, int width, float* to) {
  auto* out = reinterpret_cast<std::int16_t*>(to);
  for (int at = 0; at < 2 * quantized_words(width); at += lanes) {
    const Vector value = load_or_zero(row, at, width);
    // The nudge could carry out of a NaN's payload, but not out of the usual NaN's.
    const Integers bits =
        hn::BitCast(ints, hn::IfThenElse(hn::Eq(value, value), value, splat(not_a_number)));
    const Integers nudge = hn::Set(ints, 0x7fff) + (hn::ShiftRight<16>(bits) & hn::Set(ints, 1));
    hn::StoreU(hn::DemoteTo(shorts, hn::ShiftRight<16>(bits + nudge)), shorts, out + at);
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(quantize_groups);
HWY_EXPORT(quantize_activations);
HWY_EXPORT(round_activations);

void quantize_panel(const std::byte* panel, DType dtype, int inputs, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(quantize_groups)(panel, dtype, inputs, to);
}

void quantize_row(const float* row, int width, float* to) {
  HWY_DYNAMIC_DISPATCH(quantize_activations)(row, width, to);
}

void round_row_to_bf16(const float* row, int width, float* to) {
  HWY_DYNAMIC_DISPATCH(round_activations)(row, width, to);
}

}  // namespace troupe::cpu
#endif
