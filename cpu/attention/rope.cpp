#include "cpu/attention/rope.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/rope.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Rotates the pairs from `at` on for as long as they fill a vector of `tag`.
template <class Tag>
HWY_INLINE int rotate_pairs(Tag tag, float* head, const float* rotation, int at, int count) {
  for (const int step = hn::Lanes(tag); at + step <= count; at += step) {
    const auto cosine = hn::LoadU(tag, rotation + at);
    const auto sine = hn::LoadU(tag, rotation + count + at);
    const auto x = hn::LoadU(tag, head + at);
    const auto y = hn::LoadU(tag, head + count + at);
    hn::StoreU(x * cosine - y * sine, tag, head + at);
    hn::StoreU(y * cosine + x * sine, tag, head + count + at);
  }
  return at;
}

}  // namespace

void rotate(float* heads, int count, int head_size, const float* rotation, int frequencies) {
  for (float* head = heads; head < heads + count * head_size; head += head_size) {
    const int done = rotate_pairs(floats, head, rotation, 0, frequencies);
    rotate_pairs(hn::CappedTag<float, 1>(), head, rotation, done, frequencies);
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(rotate);

void rotate_heads(float* heads, int count, int head_size, const float* rotation, int frequencies) {
  HWY_DYNAMIC_DISPATCH(rotate)(heads, count, head_size, rotation, frequencies);
}

}  // namespace troupe::cpu
#endif
