// Dot products of bytes, which Highway lacks: the only code here for one instruction set.
//
// A lane of a vector holds four unsigned codes of one output. A dot takes them in `parts`, each of
// which meets a word of activations: if there is one part, four signed bytes from -127 to 127. A
// sum starts from a correction that takes the centre from every code. All sums are exact.
#if defined(TROUPE_CPU_BYTE_DOT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_BYTE_DOT_INL
#undef TROUPE_CPU_BYTE_DOT_INL
#else
#define TROUPE_CPU_BYTE_DOT_INL
#endif

#include <cstdint>

#include "cpu/coded/coded_weights.hpp"
#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// The rows of a register tile, whose sums take half of the registers of the least CPU with the
/// method.
constexpr int height_of(Method method) {
  if (method == Method::floats) return tile_rows;
  return method == Method::fused ? 8 : 4;
}

/// For a link whose first two bytes in each word add up to `low`, and whose last two to `high`.
constexpr std::uint32_t correction_for(const InputForm& form, int low, int high) {
  // NEON's codes are signed, and so 128 less.
  const int bias = HWY_TARGET == HWY_NEON ? 128 : 0;
  if (form.method == Method::fused) return (bias - form.centre) * (low + high);
  const std::uint32_t factor = -form.centre;  // Inputs that are not finite have any sum.
  if (form.method == Method::wide) return factor * (low + high);
  return (factor * low & 0xffff) | factor * high << 16;
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

/// Adds in lanes of `Lane`. The empty asm keeps g++ from reordering the additions, after which it
/// would run out of registers.
template <class Lane>
HWY_INLINE void accumulate(Integers products, Integers& sum) {
  constexpr hn::Repartition<Lane, Floats> tag;
  sum = hn::BitCast(ints, hn::BitCast(tag, sum) + hn::BitCast(tag, products));
  asm("" : "+v"(sum.raw));
}

/// Of unsigned and signed bytes: the sum of each two products, in 16 bits.
HWY_INLINE Integers multiply_bytes(Integers codes, Integers activations) {
  asm("vpmaddubsw %2, %1, %0" : "=v"(codes.raw) : "v"(codes.raw), "v"(activations.raw));
  return codes;
}

/// Of signed 16-bit integers: the sum of each two products, in 32 bits.
HWY_INLINE Integers multiply_shorts(Integers first, Integers second) {
  asm("vpmaddwd %2, %1, %0" : "=v"(first.raw) : "v"(first.raw), "v"(second.raw));
  return first;
}

/// For codes below 64. Each half of a lane sums two products of every word, modulo 2^16, so only
/// the total of a link need fit.
struct NarrowDot {
  static constexpr Method method = Method::narrow;
  static constexpr int parts = 1;

  static HWY_INLINE Integers take(Integers codes, int /*part*/) { return codes; }

  static HWY_INLINE void add(Integers activations, Integers left, Integers right,
                             Integers& left_sum, Integers& right_sum) {
    accumulate<std::int16_t>(multiply_bytes(left, activations), left_sum);
    accumulate<std::int16_t>(multiply_bytes(right, activations), right_sum);
  }

  /// Both halves of a lane of `factors` are the same.
  static HWY_INLINE Integers total(Integers sum, Integers factors = hn::Set(ints, 0x10001)) {
    return multiply_shorts(sum, factors);
  }
};

/// For whole bytes, whose products with bytes would saturate. They are widened, and meet
/// activations of 16 bits, from -32,512 to 32,512.
struct WideDot {
  static constexpr Method method = Method::wide;
  static constexpr int parts = 2;

  static HWY_INLINE Integers take(Integers codes, int part) {
    constexpr hn::Repartition<std::uint16_t, Floats> shorts;
    if (part == 0) return codes & hn::Set(ints, 0x00ff00ff);
    return hn::BitCast(ints, hn::ShiftRight<8>(hn::BitCast(shorts, codes)));
  }

  static HWY_INLINE void add(Integers activations, Integers left, Integers right,
                             Integers& left_sum, Integers& right_sum) {
    accumulate<std::int32_t>(multiply_shorts(left, activations), left_sum);
    accumulate<std::int32_t>(multiply_shorts(right, activations), right_sum);
  }

  static HWY_INLINE Integers total(Integers sum) { return sum; }
};

#endif

#if HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

/// For VNNI, and for NEON's dot products.
struct FusedDot {
  static constexpr Method method = Method::fused;
  static constexpr int parts = 1;

  static HWY_INLINE Integers total(Integers sum) { return sum; }

  static HWY_INLINE void add(Integers activations, Integers left, Integers right,
                             Integers& left_sum, Integers& right_sum) {
    add(left, activations, left_sum);
    add(right, activations, right_sum);
  }

#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE Integers take(Integers codes, int /*part*/) { return codes; }

  static HWY_INLINE void add(Integers codes, Integers activations, Integers& sum) {
    asm("vpdpbusd %[activations], %[codes], %[sum]"
        : [sum] "+v"(sum.raw)
        : [codes] "v"(codes.raw), [activations] "v"(activations.raw));
  }
#else
  static HWY_INLINE Integers take(Integers codes, int /*part*/) {
    return codes ^ hn::Set(ints, ~0x7f7f7f7f);
  }

  static HWY_INLINE void add(Integers codes, Integers activations, Integers& sum) {
    asm(".arch armv8.2-a+crypto+dotprod\n\t"
        "sdot %[sum].4s, %[codes].16b, %[activations].16b"
        : [sum] "+w"(sum.raw)
        : [codes] "w"(codes.raw), [activations] "w"(activations.raw));
  }
#endif
};

#endif

/// Calls `use(dot)` for a method other than `floats`.
template <class Use>
HWY_INLINE void with_dot([[maybe_unused]] Method method, [[maybe_unused]] const Use& use) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if (method == Method::narrow) use(NarrowDot());
  if (method == Method::wide) use(WideDot());
#endif
#if HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
  if (method == Method::fused) use(FusedDot());
#endif
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
