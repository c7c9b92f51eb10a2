#include "cpu/rope.hpp"

#include <cmath>
#include <type_traits>

#include "cpu/kv_cache.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/rope.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_inl.hpp"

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

template <class Element>
void store_as(const float* key, const float* value, int head_size, Element* strip, int position) {
  constexpr float limit = std::is_same_v<Element, Half> ? 65504 : max_float;
  Element* values = strip + (strip_positions + position) * head_size;
  for (int at = 0; at < head_size; at += lanes) {
    store(make_finite(load(value + at), limit), values + at);
    Element keys[lanes];
    store(make_finite(load(key + at), limit), keys);
#pragma GCC unroll 16
    for (int lane = 0; lane < lanes; ++lane) {
      strip[(at + lane) * strip_positions + position] = keys[lane];
    }
  }
}

}  // namespace

void rotate(float* heads, int count, int head_size, const float* rotation, int frequencies) {
  for (float* head = heads; head < heads + count * head_size; head += head_size) {
    const int done = rotate_pairs(floats, head, rotation, 0, frequencies);
    rotate_pairs(hn::CappedTag<float, 1>(), head, rotation, done, frequencies);
  }
}

void store_position(const float* key, const float* value, int head_size, DType dtype,
                    std::byte* strip, int position) {
  if (dtype == DType::f16) {
    store_as(key, value, head_size, reinterpret_cast<Half*>(strip), position);
  } else {
    store_as(key, value, head_size, reinterpret_cast<float*>(strip), position);
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(rotate);
HWY_EXPORT(store_position);

void compute_rotation(const RopeSpec& rope, int position, float* rotation) {
  const std::size_t count = rope.inverse_frequencies.size();
  for (std::size_t at = 0; at < count; ++at) {
    const float angle = static_cast<float>(position) * rope.inverse_frequencies[at];
    rotation[at] = std::cos(angle) * rope.scale;
    rotation[count + at] = std::sin(angle) * rope.scale;
  }
}

void rotate_heads(float* heads, int count, int head_size, const float* rotation, int frequencies) {
  HWY_DYNAMIC_DISPATCH(rotate)(heads, count, head_size, rotation, frequencies);
}

void store_key_and_value(const float* key, const float* value, int head_size, DType dtype,
                         std::byte* strip, int position_in_strip) {
  HWY_DYNAMIC_DISPATCH(store_position)(key, value, head_size, dtype, strip, position_in_strip);
}

}  // namespace troupe::cpu
#endif
