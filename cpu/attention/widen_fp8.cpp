#include "cpu/attention/widen_fp8.hpp"

#include <cstdint>

#include "cpu/runtime/arithmetic.hpp"
#include "model/device/cache_fp8.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/widen_fp8.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// Promoting copies the sign into the high bits, and the mask keeps the highest.
void widen_codes(const std::int8_t* from, int count, std::int16_t* to) {
  const hn::ScalableTag<std::int16_t> words;
  const hn::Rebind<std::int8_t, decltype(words)> bytes;
  constexpr int step = hn::MaxLanes(words);
  const auto mask = hn::Set(words, static_cast<std::int16_t>(fp8::half_mask));
  for (const std::int8_t* end = from + count; from < end;
       from += cache_line_bytes, to += cache_line_bytes) {
#pragma GCC unroll 8
    for (int at = 0; at < cache_line_bytes; at += step) {
      const auto wide = hn::PromoteTo(words, hn::LoadU(bytes, from + at));
      hn::StoreU(hn::ShiftLeft<fp8::half_shift>(wide) & mask, words, to + at);
    }
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(widen_codes);

void widen_fp8(const std::byte* codes, int count, std::byte* halves) {
  HWY_DYNAMIC_DISPATCH(widen_codes)(reinterpret_cast<const std::int8_t*>(codes), count,
                                    reinterpret_cast<std::int16_t*>(halves));
}

}  // namespace troupe::cpu
#endif
