// The vector types and arithmetic that all kernels share, compiled once for each instruction set.
//
// Highway includes a kernel's file again for each target, and flips HWY_TARGET_TOGGLE in between.
#if defined(TROUPE_CPU_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_SIMD_INL
#undef TROUPE_CPU_SIMD_INL
#else
#define TROUPE_CPU_SIMD_INL
#endif

#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Mask = decltype(hn::FirstN(Floats(), 0));
using Half = hwy::float16_t;
using Bfloat = hwy::bfloat16_t;
using Integers = hn::Vec<hn::RebindToSigned<Floats>>;

inline constexpr Floats floats;
inline constexpr hn::RebindToSigned<Floats> ints;
inline constexpr hn::Rebind<Half, Floats> halves;
inline constexpr int lanes = static_cast<int>(hn::MaxLanes(floats));
inline constexpr int pair_lanes = 2 * lanes;

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
inline constexpr float max_float = std::numeric_limits<float>::max();
inline constexpr float log2_e = std::numbers::log2e_v<float>;

/// A register tile is this many rows by two vectors. Its sums, the two vectors, a broadcast and a
/// mask take 28 of the 32 registers of AVX-512 and NEON, or all 16 of AVX2.
inline constexpr int tile_rows = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 12 : 6;

HWY_INLINE Vector splat(float value) {
  return hn::Set(floats, value);
}

HWY_INLINE Vector load(const float* from) {
  return hn::LoadU(floats, from);
}

HWY_INLINE Vector load(const Half* from) {
  return hn::PromoteTo(floats, hn::LoadU(halves, from));
}

struct VectorPair {
  Vector left;
  Vector right;
};

template <class Element>
HWY_INLINE VectorPair load_pair(const Element* from) {
  return {load(from), load(from + lanes)};
}

/// In bf16 the two vectors are interleaved, so a shift widens the left and a mask the right.
HWY_INLINE VectorPair load_pair(const Bfloat* from) {
  const Integers both = hn::LoadU(ints, reinterpret_cast<const std::int32_t*>(from));
  return {hn::BitCast(floats, hn::ShiftLeft<16>(both)),
          hn::BitCast(floats, both & hn::Set(ints, ~0xffff))};
}

HWY_INLINE void store(Vector value, float* to) {
  hn::StoreU(value, floats, to);
}

HWY_INLINE void store(Vector value, Half* to) {
  hn::StoreU(hn::DemoteTo(halves, value), halves, to);
}

/// Stores the first `count` lanes, where `count` may be negative or more than a vector holds.
HWY_INLINE void store_first(Vector value, int count, float* to) {
  if (HWY_LIKELY(count >= lanes)) return store(value, to);
  float all[lanes];
  store(value, all);
  if (count > 0) std::memcpy(to, all, count * sizeof(float));
}

/// Into the second-level cache, which takes more requests at once than the first.
HWY_INLINE void prefetch_far(const void* address) {
  __builtin_prefetch(address, 0, 2);
}

HWY_INLINE float sum_of(Vector value) {
  return hn::GetLane(hn::SumOfLanes(floats, value));
}

HWY_INLINE float max_of(Vector value) {
  return hn::GetLane(hn::MaxOfLanes(floats, value));
}

/// The first `count` lanes, where `count` may be negative or more than a vector holds.
HWY_INLINE Mask first_lanes(int count) {
  return hn::RebindMask(floats, hn::Lt(hn::Iota(ints, 0), hn::Set(ints, count)));
}

/// Watches for NaN and infinity, which a maximum or a conversion to integers would lose.
class FiniteCheck {
 public:
  HWY_INLINE FiniteCheck() : seen_(hn::Zero(floats)) {}

  /// Zero times a finite number is zero, and times anything else is NaN.
  HWY_INLINE void add(Vector value) { seen_ = hn::Or(seen_, value * hn::Zero(floats)); }
  HWY_INLINE bool passed() const { return hn::AllTrue(floats, hn::Eq(seen_, hn::Zero(floats))); }

 private:
  Vector seen_;
};

/// 2^x for x <= 0, within 2e-7 of it. Exactly 1 at 0, and exactly 0 below -100, which keeps slow
/// subnormal numbers out of the products that follow.
HWY_INLINE Vector power_of_two(Vector x) {
  // Adding 1.5 * 2^23 rounds to an integer n in the low bits, and 127 more makes it an exponent.
  const Vector rounder = splat(0x1.8p23F + 127);
  const Vector shifted = x + rounder;
  const Vector fraction = x - (shifted - rounder);
  const Vector whole = hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(ints, shifted)));
  // A fit to 2^f on [-1/2, 1/2] with the least greatest relative error, its constant held at 1.
  Vector series = splat(0.00132647572F);
  series = hn::MulAdd(series, fraction, splat(0.00967152324F));
  series = hn::MulAdd(series, fraction, splat(0.0555073377F));
  series = hn::MulAdd(series, fraction, splat(0.240222419F));
  series = hn::MulAdd(series, fraction, splat(0.693146978F));
  series = hn::MulAdd(series, fraction, splat(1));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-100)), series * whole);
}

/// The sums of a matrix product for `Height` rows and two vectors of columns, held in registers.
/// Each is one chain of multiply-adds, so its bits do not depend on the height or on the row.
template <int Height>
struct RegisterTile {
  Vector left[Height];
  Vector right[Height];

  HWY_INLINE RegisterTile() {
#pragma GCC unroll 16
    for (int row = 0; row < Height; ++row) left[row] = right[row] = hn::Zero(floats);
  }

  HWY_INLINE void read(const float* from, std::int64_t stride) {
#pragma GCC unroll 16
    for (int row = 0; row < Height; ++row) {
      left[row] = load(from + row * stride);
      right[row] = load(from + row * stride + lanes);
    }
  }

  /// Adds the outer product of a column, which is indexed by row, and two vectors.
  template <class Column>
  HWY_INLINE void add(const Column& column, Vector first, Vector second) {
#pragma GCC unroll 16
    for (int row = 0; row < Height; ++row) {
      const Vector factor = splat(column[row]);
      left[row] = hn::MulAdd(factor, first, left[row]);
      right[row] = hn::MulAdd(factor, second, right[row]);
    }
  }

  HWY_INLINE void write_row(int row, float* to) const {
    store(left[row], to);
    store(right[row], to + lanes);
  }

  HWY_INLINE void write(float* to, std::int64_t stride) const {
#pragma GCC unroll 16
    for (int row = 0; row < Height; ++row) write_row(row, to + row * stride);
  }
};

/// Calls `Kernel::run<height>(arguments...)` for a height from 1 to `tile_rows`.
template <class Kernel, int Height = tile_rows, class... Arguments>
HWY_INLINE void run_with_height(int height, const Arguments&... arguments) {
  if constexpr (Height > 1) {
    if (height < Height) return run_with_height<Kernel, Height - 1>(height, arguments...);
  }
  Kernel::template run<Height>(arguments...);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
