// Dot products of bytes, which Highway lacks: the only code here for one instruction set.
//
// A lane of `Codes` holds four unsigned codes of one output, and a word of activations four signed
// bytes from -127 to 127. A sum starts from a correction that takes the centre from every code.
// All sums are exact.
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
  return method == Method::fused ? 8 : method == Method::narrow ? 4 : 2;
}

/// For a link whose first two bytes in each word add up to `low`, and whose last two to `high`.
constexpr std::uint32_t correction_for(const InputForm& form, int low, int high) {
  // NEON's codes are signed, and so 128 less.
  const int bias = HWY_TARGET == HWY_NEON ? 128 : 0;
  if (form.method == Method::fused) return (bias - form.centre) * (low + high);
  const std::uint32_t factor = form.method == Method::split ? -form.centre / 16 : -form.centre;
  return (factor * low & 0xffff) | factor * high << 16;
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

/// For codes below 64. Each half of a lane sums two products of every word, modulo 2^16, so only
/// the total of a link need fit.
struct NarrowDot {
  static constexpr Method method = Method::narrow;
  using Codes = Integers;
  using Sum = Integers;

  static HWY_INLINE Codes take(Integers codes) { return codes; }
  static HWY_INLINE Sum start(Integers correction) { return correction; }

  static HWY_INLINE void add(Integers activations, Codes left, Codes right, Sum& left_sum,
                             Sum& right_sum) {
    decltype(left.raw) first;
    decltype(left.raw) second;
    // In assembly, since with intrinsics g++ reorders the additions and runs out of registers.
    asm("vpmaddubsw %[all], %[l], %[first]\n\t"
        "vpmaddubsw %[all], %[r], %[second]\n\t"
        "vpaddw %[first], %[left], %[left]\n\t"
        "vpaddw %[second], %[right], %[right]"
        : [left] "+&v"(left_sum.raw), [right] "+&v"(right_sum.raw), [first] "=&v"(first),
          [second] "=&v"(second)
        : [all] "v"(activations.raw), [l] "v"(left.raw), [r] "v"(right.raw));
  }

  static HWY_INLINE Integers total(Sum sum, int factor = 1) {
    asm("vpmaddwd %[factors], %[sum], %[sum]"
        : [sum] "+v"(sum.raw)
        : [factors] "v"(hn::Set(ints, factor * 0x10001).raw));
    return sum;
  }
};

/// For whole bytes, whose products would saturate: the two nibbles are summed apart.
struct SplitDot {
  static constexpr Method method = Method::split;
  struct Codes {
    Integers low;
    Integers high;
  };
  using Sum = Codes;

  static HWY_INLINE Codes take(Integers codes) {
    const Integers nibbles = hn::Set(ints, 0x0f0f0f0f);
    return {codes & nibbles, hn::ShiftRight<4>(codes) & nibbles};
  }
  static HWY_INLINE Sum start(Integers correction) { return {hn::Zero(ints), correction}; }

  static HWY_INLINE void add(Integers activations, const Codes& left, const Codes& right,
                             Sum& left_sum, Sum& right_sum) {
    NarrowDot::add(activations, left.low, right.low, left_sum.low, right_sum.low);
    NarrowDot::add(activations, left.high, right.high, left_sum.high, right_sum.high);
  }

  static HWY_INLINE Integers total(const Sum& sum) {
    return NarrowDot::total(sum.low) + NarrowDot::total(sum.high, 16);
  }
};

#endif

#if HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

/// For VNNI, and for NEON's dot products.
struct FusedDot {
  static constexpr Method method = Method::fused;
  using Codes = Integers;
  using Sum = Integers;

  static HWY_INLINE Sum start(Integers correction) { return correction; }
  static HWY_INLINE Integers total(Sum sum) { return sum; }

  static HWY_INLINE void add(Integers activations, Codes left, Codes right, Sum& left_sum,
                             Sum& right_sum) {
    add(left, activations, left_sum);
    add(right, activations, right_sum);
  }

#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE Codes take(Integers codes) { return codes; }

  static HWY_INLINE void add(Codes codes, Integers activations, Sum& sum) {
    asm("vpdpbusd %[activations], %[codes], %[sum]"
        : [sum] "+v"(sum.raw)
        : [codes] "v"(codes.raw), [activations] "v"(activations.raw));
  }
#else
  static HWY_INLINE Codes take(Integers codes) { return codes ^ hn::Set(ints, ~0x7f7f7f7f); }

  static HWY_INLINE void add(Codes codes, Integers activations, Sum& sum) {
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
  if (method == Method::split) use(SplitDot());
#endif
#if HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
  if (method == Method::fused) use(FusedDot());
#endif
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
