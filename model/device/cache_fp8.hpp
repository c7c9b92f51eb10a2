// The 8-bit floats of the KV cache, which are the same on every device.
//
// Each key and each value of one head has a scale, which brings its greatest element to the
// greatest code. So nothing is calibrated, nothing saturates, and no position depends on another.
// The codes then need less range than E4M3 has, and are E3M4: a sign, 3 bits of exponent and 4 of
// fraction. On SmolLM2 that diverges a quarter as much.
//
// A code is a float16 less the two highest bits of its exponent and the six lowest of its fraction,
// which are zeros. So every byte is a finite number, and is quick to widen.
#pragma once

#include <cstdint>

namespace troupe::fp8 {

/// How far a code's exponent and fraction lie from their place in a float16, and in a float32.
inline constexpr int half_shift = 6;
inline constexpr int float_shift = 19;
/// The bits of a float16 that a code has.
inline constexpr std::uint16_t half_mask = 0x8000 | 0x7F << half_shift;

inline constexpr float greatest = 0x1.Fp-8F;
inline constexpr float least_normal = 0x1p-14F;
/// Between the codes below `least_normal`.
inline constexpr float least_step = 0x1p-18F;
/// Takes a float32's exponent to a code's, once both are shifted to the same place.
inline constexpr int rebias = (127 - 15) << 4;

/// A scale is a bfloat16, rounded towards zero. The greatest element then passes the greatest code
/// by less than half a step, and is never read back larger than it was.
inline constexpr std::uint32_t scale_mask = 0xFFFF0000;
/// A scale's reciprocal is a normal number. A head that needs a greater scale has overflowed.
inline constexpr float least_scale = 0x1p-126F;
inline constexpr float greatest_scale = 0x1p126F;
/// Of the two scales of one position and KV head. A latent has both too.
inline constexpr int scale_bytes = 4;

}  // namespace troupe::fp8
