#include "cpu/norm/combine.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/norm/combine.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

void combine(float* into, const float* other, bool is_single, Combination::Kind kind, int width) {
  const Vector single = splat(*other);
  for (int at = 0; at < width; at += lanes) {
    const Vector first = load(into + at);
    const Vector second = is_single ? single : load(other + at);
    store(kind == Combination::Kind::add ? first + second : first * second, into + at);
  }
}

void add_weighted(float* sums, const float* row, float weight, int width) {
  for (int at = 0; at < width; at += lanes)
    store(hn::MulAdd(splat(weight), load(row + at), load(sums + at)), sums + at);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(combine);
HWY_EXPORT(add_weighted);

void combine_row(float* into, const float* other, bool is_single, Combination::Kind kind,
                 int width) {
  HWY_DYNAMIC_DISPATCH(combine)(into, other, is_single, kind, width);
}

void add_weighted_row(float* sums, const float* row, float weight, int width) {
  HWY_DYNAMIC_DISPATCH(add_weighted)(sums, row, weight, width);
}

}  // namespace troupe::cpu
#endif
