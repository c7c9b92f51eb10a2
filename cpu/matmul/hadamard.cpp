#include "cpu/matmul/hadamard.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/hadamard.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matmul/rounding_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

constexpr int group_vectors = group_inputs / lanes;

/// Applied before the transform, which would otherwise gather a group's mean into one element.
/// They are the first bits of the fraction of pi.
constexpr auto signs = [] {
  std::array<float, group_inputs> each{};
  for (int at = 0; at < group_inputs; ++at) each[at] = (0x243f6a8885a308d3 >> at & 1) != 0 ? -1 : 1;
  return each;
}();

/// The transform of a list of vectors, lane by lane. Done twice, it multiplies by `Count`.
template <int Count>
HWY_INLINE void mix_vectors(Vector* values) {
#pragma GCC unroll 2
  for (int distance = 1; distance < Count; distance *= 2) {
#pragma GCC unroll 4
    for (int at = 0; at < Count; ++at) {
      if ((at & distance) != 0) continue;
      const Vector other = values[at + distance];
      values[at + distance] = values[at] - other;
      values[at] += other;
    }
  }
}

/// The transform of the lanes of one vector.
HWY_INLINE Vector mix_lanes(Vector value) {
#pragma GCC unroll 4
  for (int distance = 1; distance < lanes; distance *= 2) {
    const Integers bit = hn::Set(ints, distance);
    const Vector other =
        hn::TableLookupLanes(value, hn::IndicesFromVec(floats, hn::Iota(ints, 0) ^ bit));
    const Mask is_upper = hn::RebindMask(floats, hn::TestBit(hn::Iota(ints, 0), bit));
    value = hn::MulAdd(value, hn::IfThenElse(is_upper, splat(-1), splat(1)), other);
  }
  return value;
}

HWY_INLINE void mix_group(Vector* group) {
#pragma GCC unroll 4
  for (int at = 0; at < group_vectors; ++at) group[at] = mix_lanes(group[at]);
  mix_vectors<group_vectors>(group);
}

/// Takes one vector's columns of a group, and returns the bits of their scales.
Integers round_columns(Vector* inputs, std::int32_t* to) {
  for (int at = 0; at < group_inputs; ++at) inputs[at] *= splat(signs[at] / group_inputs);
  mix_vectors<group_inputs>(inputs);
  Vector greatest = splat(0);
  for (int at = 0; at < group_inputs; ++at) greatest = hn::Max(greatest, hn::Abs(inputs[at]));
  const Integers scale_bits = weight_scale_bits(greatest);
  const Vector reciprocal = splat(1) / hn::BitCast(floats, scale_bits);
  for (int first = 0; first < group_inputs; first += 4, to += pair_lanes) {
    Integers word = hn::Zero(ints);
    for (int at = first + 3; at >= first; --at) {
      const Integers byte = hn::NearestInt(inputs[at] * reciprocal) + hn::Set(ints, weight_offset);
      word = hn::ShiftLeft<8>(word) | byte;
    }
    hn::StoreU(word, ints, to);
  }
  return scale_bits;
}

template <class Weight>
void rotate_group(const Weight* from, std::byte* to) {
  Vector left[group_inputs];
  Vector right[group_inputs];
  for (int input = 0; input < group_inputs; ++input) {
    const VectorPair weights = load_pair(from + input * pair_lanes);
    left[input] = weights.left;
    right[input] = weights.right;
  }
  auto* words = reinterpret_cast<std::int32_t*>(to);
  store_scales(round_columns(left, words), round_columns(right, words + lanes), to);
}

}  // namespace

void rotate_groups(const std::byte* panel, DType dtype, int inputs, std::byte* to) {
  for_each_group(panel, dtype, inputs, to,
                 [](const auto* from, std::byte* group) HWY_ATTR { rotate_group(from, group); });
}

void rotate_activations(const float* row, int width, float* to) {
  constexpr hn::Rebind<std::int8_t, Floats> bytes;
  FiniteCheck check;
  for (int first = 0; first < width; first += group_inputs, to += rotated_group_words) {
    Vector group[group_vectors];
#pragma GCC unroll 4
    for (int at = 0; at < group_vectors; ++at)
      group[at] = load_or_zero(row, first + at * lanes, width) * load(&signs[at * lanes]);
    mix_group(group);
    Vector greatest = splat(max_byte * min_scale);
#pragma GCC unroll 4
    for (const Vector& values : group) greatest = hn::Max(greatest, hn::Abs(values));
    const float scale = max_of(greatest) * (1 / max_byte);
    Integers sum = hn::Zero(ints);
#pragma GCC unroll 4
    for (int at = 0; at < group_vectors; ++at) {
      check.add(group[at]);
      const Integers whole = hn::NearestInt(group[at] * splat(1 / scale));
      hn::StoreU(hn::DemoteTo(bytes, whole), bytes,
                 reinterpret_cast<std::int8_t*>(to + 1) + at * lanes);
      sum += whole;
    }
    const auto total = static_cast<std::uint32_t>(hn::GetLane(hn::SumOfLanes(ints, sum)));
    to[0] = std::bit_cast<float>(-total * weight_offset);
    // For a group of zeros, the least scale times a weight's would be a slow subnormal number.
    to[rotated_group_words - 1] = scale < 2 * min_scale ? 0 : scale;
  }
  if (!check.passed()) to[-1] = not_a_number;  // The last group's scale reaches every output.
}

void unrotate(float* values) {
  Vector group[group_vectors];
  for (int at = 0; at < group_vectors; ++at) group[at] = load(values + at * lanes);
  mix_group(group);
  for (int at = 0; at < group_vectors; ++at)
    store(group[at] * load(&signs[at * lanes]), values + at * lanes);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(rotate_groups);
HWY_EXPORT(rotate_activations);
HWY_EXPORT(unrotate);

void rotate_panel(const std::byte* panel, DType dtype, int inputs, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(rotate_groups)(panel, dtype, inputs, to);
}

void rotate_row(const float* row, int width, float* to) {
  HWY_DYNAMIC_DISPATCH(rotate_activations)(row, width, to);
}

void unrotate_weights(float* group) {
  HWY_DYNAMIC_DISPATCH(unrotate)(group);
}

}  // namespace troupe::cpu
#endif
