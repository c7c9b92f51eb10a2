// What the two int8 encodings share: the walk over a panel's groups, and their scales.
#if defined(TROUPE_CPU_ROUNDING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_ROUNDING_INL
#undef TROUPE_CPU_ROUNDING_INL
#else
#define TROUPE_CPU_ROUNDING_INL
#endif

#include <cstddef>
#include <cstdint>

#include "cpu/matmul/packed_matrix.hpp"
#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

inline constexpr float max_byte = 127;
// A scale's reciprocal has to be finite.
inline constexpr float min_scale = 0x1p-120F;

/// The least bf16 that brings `greatest` within range. Rounding it first adds no error later.
HWY_INLINE Integers weight_scale_bits(Vector greatest) {
  const Vector scale = hn::Max(greatest / splat(max_byte), splat(min_scale));
  return (hn::BitCast(ints, scale) + hn::Set(ints, 0xffff)) & hn::Set(ints, ~0xffff);
}

HWY_INLINE void store_scales(Integers left_bits, Integers right_bits, std::byte* group) {
  const Integers low_bits = hn::ShiftRight<16>(left_bits) & hn::Set(ints, 0xffff);
  hn::StoreU(low_bits | right_bits, ints,
             reinterpret_cast<std::int32_t*>(group + group_inputs * pair_lanes));
}

/// Calls `round(weights, group)` for each group of a plain panel, and its place in `to`.
template <class Round>
void for_each_group(const std::byte* panel, DType dtype, int inputs, std::byte* to, Round round) {
  for (int input = 0; input < inputs; input += group_inputs, to += group_bytes(lanes)) {
    const std::byte* from = panel + input * pair_lanes * size_of(dtype);
    if (dtype == DType::bf16) round(reinterpret_cast<const Bfloat*>(from), to);
    if (dtype == DType::f16) round(reinterpret_cast<const Half*>(from), to);
    if (dtype == DType::f32) round(reinterpret_cast<const float*>(from), to);
  }
}

/// What lies past `width` reads as zero.
HWY_INLINE Vector load_or_zero(const float* row, int at, int width) {
  if (at + lanes <= width) return load(row + at);
  if (at >= width) return splat(0);
  return hn::IfThenElseZero(first_lanes(width - at), load(row + at));
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
