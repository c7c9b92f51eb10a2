// Integer dot products, which Highway lacks: one version for each instruction set.
//
// A `Dot` holds the int8 weights of two inputs for a pair of vectors, as [2 * lanes, 2]. `add`
// takes the two 16-bit activations as the bits of a float, and adds both products to each column's
// sum. The sums are exact, so every version gives the same ones.
#if defined(TROUPE_CPU_INTEGER_DOT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_INTEGER_DOT_INL
#undef TROUPE_CPU_INTEGER_DOT_INL
#else
#define TROUPE_CPU_INTEGER_DOT_INL
#endif

#include <cstdint>

#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

class Dot {
 public:
  static constexpr int word_inputs = 2;

  HWY_INLINE explicit Dot(const std::int8_t* weights)
      : left_(hn::PromoteTo(Shorts(), hn::LoadU(Bytes(), weights))),
        right_(hn::PromoteTo(Shorts(), hn::LoadU(Bytes(), weights + pair_lanes))) {}

  HWY_INLINE void add(float activations, Integers& left, Integers& right) const {
    auto both = hn::BitCast(Shorts(), splat(activations)).raw;
    decltype(both) product;
    // In assembly, since with intrinsics g++ reorders the additions and runs out of registers.
    asm("vpmaddwd %[l], %[both], %[product]\n\t"
        "vpmaddwd %[r], %[both], %[both]\n\t"
        "vpaddd %[product], %[left], %[left]\n\t"
        "vpaddd %[both], %[right], %[right]"
        :
        [left] "+v"(left.raw), [right] "+v"(right.raw), [both] "+&v"(both), [product] "=&v"(product)
        : [l] "v"(left_.raw), [r] "v"(right_.raw));
  }

 private:
  using Shorts = hn::Repartition<std::int16_t, Floats>;
  using Bytes = hn::Rebind<std::int8_t, Shorts>;

  hn::Vec<Shorts> left_;
  hn::Vec<Shorts> right_;
};

#if HWY_TARGET == HWY_AVX3
/// For VNNI: the unsigned weights of four inputs, and four signed bytes of activations.
class ByteDot {
 public:
  static constexpr int word_inputs = 4;

  HWY_INLINE explicit ByteDot(const std::int8_t* weights)
      : weights_(load_pair(reinterpret_cast<const float*>(weights))) {}

  HWY_INLINE void add(float activations, Integers& left, Integers& right) const {
    asm("vpdpbusd %[all], %[l], %[left]\n\t"
        "vpdpbusd %[all], %[r], %[right]"
        : [left] "+&v"(left.raw), [right] "+&v"(right.raw)
        :
        [all] "v"(splat(activations).raw), [l] "v"(weights_.left.raw), [r] "v"(weights_.right.raw));
  }

 private:
  VectorPair weights_;
};
#endif

#elif HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64

class Dot {
 public:
  static constexpr int word_inputs = 2;

  HWY_INLINE explicit Dot(const std::int8_t* weights) {
    const int8x8x2_t inputs = vld2_s8(weights);
    first_ = vmovl_s8(inputs.val[0]);
    second_ = vmovl_s8(inputs.val[1]);
  }

  HWY_INLINE void add(float activations, Integers& left, Integers& right) const {
    const int16x4_t both = vreinterpret_s16_f32(vdup_n_f32(activations));
    left.raw = vmlal_lane_s16(left.raw, vget_low_s16(first_), both, 0);
    right.raw = vmlal_high_lane_s16(right.raw, first_, both, 0);
    left.raw = vmlal_lane_s16(left.raw, vget_low_s16(second_), both, 1);
    right.raw = vmlal_high_lane_s16(right.raw, second_, both, 1);
  }

 private:
  int16x8_t first_;
  int16x8_t second_;
};

#else

class Dot {
 public:
  static constexpr int word_inputs = 2;

  HWY_INLINE explicit Dot(const std::int8_t* weights) {
    hn::LoadInterleaved2(Bytes(), weights, left_[0], left_[1]);
    hn::LoadInterleaved2(Bytes(), weights + pair_lanes, right_[0], right_[1]);
  }

  HWY_INLINE void add(float activations, Integers& left, Integers& right) const {
    const Integers both = hn::BitCast(ints, splat(activations));
    const Integers first = hn::ShiftRight<16>(hn::ShiftLeft<16>(both));
    const Integers second = hn::ShiftRight<16>(both);
    left += first * hn::PromoteTo(ints, left_[0]) + second * hn::PromoteTo(ints, left_[1]);
    right += first * hn::PromoteTo(ints, right_[0]) + second * hn::PromoteTo(ints, right_[1]);
  }

 private:
  using Bytes = hn::Rebind<std::int8_t, Floats>;

  hn::Vec<Bytes> left_[2];
  hn::Vec<Bytes> right_[2];
};

#endif

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
