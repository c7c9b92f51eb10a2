// Converts weights between float32, float16 and bfloat16, rounding to the nearest even.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "model/device/tensor.hpp"

namespace troupe {

// Float32 has 13 more bits of fraction than float16, and an exponent bias that is larger by 112.
inline constexpr int f16_shift = 13;
inline constexpr std::uint32_t f16_rebias = 112U << 23;

inline float from_bf16(std::uint32_t half) {
  return std::bit_cast<float>(half << 16);
}

inline float from_f16_magnitude(std::uint32_t half) {
  if (half < 0x0400) return static_cast<float>(half) * 0x1p-24F;
  if (half >= 0x7C00) return std::bit_cast<float>(0x7F800000 | half << f16_shift);
  return std::bit_cast<float>((half << f16_shift) + f16_rebias);
}

inline float from_f16(std::uint32_t half) {
  const auto magnitude = std::bit_cast<std::uint32_t>(from_f16_magnitude(half & 0x7FFF));
  return std::bit_cast<float>(magnitude | (half & 0x8000) << 16);
}

/// Fills `to` from elements of type `dtype`, which need not be aligned.
void widen(const std::byte* from, DType dtype, std::span<float> to);

/// One row of any view, quantized or strided too, with its inputs in their own order.
void widen_row(const TensorView& view, std::int64_t row, std::span<float> to);

/// Writes `from` as elements of type `dtype`. A value that is too large becomes infinity.
void narrow(std::span<const float> from, DType dtype, std::byte* to);

/// False if an element of type `dtype` is infinite or not a number. As quick as reading them.
bool all_finite(std::span<const std::byte> elements, DType dtype);

}  // namespace troupe
