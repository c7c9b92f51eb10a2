#include "model/device/convert.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "model/device/codec.hpp"

namespace troupe {
namespace {

/// bits / 2^shift, to the nearest even.
std::uint32_t round_off(std::uint32_t bits, int shift) {
  const std::uint32_t odd = (bits >> shift) & 1;
  return (bits + (1U << (shift - 1)) - 1 + odd) >> shift;
}

std::uint32_t to_bf16(float value) {
  return std::isnan(value) ? 0x7FC0 : round_off(std::bit_cast<std::uint32_t>(value), 16);
}

std::uint32_t to_f16_magnitude(float value) {
  if (std::isnan(value)) return 0x7E00;
  if (value >= 0x1p16F) return 0x7C00;
  if (value < 0x1p-14F) return std::lrint(value * 0x1p24F);
  return round_off(std::bit_cast<std::uint32_t>(value) - f16_rebias, f16_shift);
}

std::uint32_t to_f16(float value) {
  return (std::signbit(value) ? 0x8000 : 0) | to_f16_magnitude(std::abs(value));
}

template <auto Convert>
void widen_halves(const std::byte* from, std::span<float> to) {
  for (std::size_t i = 0; i < to.size(); ++i) {
    std::uint16_t half = 0;
    std::memcpy(&half, from + i * sizeof half, sizeof half);
    to[i] = Convert(half);
  }
}

template <auto Convert>
void narrow_halves(std::span<const float> from, std::byte* to) {
  for (std::size_t i = 0; i < from.size(); ++i) {
    const auto half = static_cast<std::uint16_t>(Convert(from[i]));
    std::memcpy(to + i * sizeof half, &half, sizeof half);
  }
}

constexpr std::size_t scan_block_bytes = 1024;

/// `exponents` has the exponent's bits of each element in a word. Adding one to an exponent that is
/// all ones carries into the sign. With a fixed length and no branch, the loop vectorises at -O2.
bool is_block_finite(const std::byte* block, std::uint32_t exponents) {
  const std::uint32_t ones = exponents & ~(exponents << 1);
  const std::uint32_t signs = (exponents << 1) & ~exponents;
  std::uint32_t sums = 0;
  for (std::size_t offset = 0; offset < scan_block_bytes; offset += sizeof sums) {
    std::uint32_t word = 0;
    std::memcpy(&word, block + offset, sizeof word);
    sums |= (word & exponents) + ones;
  }
  return (sums & signs) == 0;
}

}  // namespace

void widen(const std::byte* from, DType dtype, std::span<float> to) {
  if (dtype == DType::bf16) return widen_halves<from_bf16>(from, to);
  if (dtype == DType::f16) return widen_halves<from_f16>(from, to);
  std::memcpy(to.data(), from, to.size_bytes());
}

void widen_row(const TensorView& view, std::int64_t row, std::span<float> to) {
  TROUPE_CHECK(std::ssize(to) == view.cols);
  if (view.coded == nullptr) {
    if (view.col_stride == 1) return widen(view.at(row, 0), view.dtype, to);
    for (std::int64_t col = 0; col < view.cols; ++col)
      widen(view.at(row, col), view.dtype, to.subspan(col, 1));
    return;
  }
  thread_local CodedRow coded;
  view.coded->read(view.coded_row(row), view.first_col, view.cols, coded);
  decode(view.coded->codec(), coded, to);
  const std::span<const std::int32_t> order = view.coded->input_order();
  if (order.empty()) return;
  const std::vector<float> stored(to.begin(), to.end());
  for (std::size_t at = 0; at < stored.size(); ++at) to[order[at]] = stored[at];
}

void narrow(std::span<const float> from, DType dtype, std::byte* to) {
  if (dtype == DType::bf16) return narrow_halves<to_bf16>(from, to);
  if (dtype == DType::f16) return narrow_halves<to_f16>(from, to);
  std::memcpy(to, from.data(), from.size_bytes());
}

bool all_finite(std::span<const std::byte> elements, DType dtype) {
  const std::uint32_t exponents = dtype == DType::f32    ? 0x7F800000
                                  : dtype == DType::bf16 ? 0x7F807F80
                                                         : 0x7C007C00;
  for (; elements.size() >= scan_block_bytes; elements = elements.subspan(scan_block_bytes)) {
    if (!is_block_finite(elements.data(), exponents)) return false;
  }
  std::array<std::byte, scan_block_bytes> rest{};
  std::ranges::copy(elements, rest.begin());
  return is_block_finite(rest.data(), exponents);
}

}  // namespace troupe
