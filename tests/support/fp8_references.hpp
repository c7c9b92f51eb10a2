// What an 8-bit cache holds exactly, and how far it may round the rest, from its definition: a
// sign, 3 bits of exponent and 4 of fraction, times a scale that the head's greatest element sets.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "tests/support/numbers.hpp"
#include "tests/support/references.hpp"

namespace troupe::test {

/// Heads that 8 and 16 bits all hold exactly. Neighbours have different scales, and none passes 2.
inline Values fp8_heads(int count, int head_size, unsigned seed) {
  constexpr float greatest = 31.0F / 16;
  Values values = random_values(count * head_size, seed, greatest);
  for (int head = 0; head < count; ++head) {
    const std::span elements = std::span(values).subspan(head * head_size, head_size);
    elements[head % 8] = head % 2 == 0 ? greatest : -greatest;
    for (float& element : elements) {
      const float step = std::ldexp(1.0F, std::max(std::ilogb(element), -6) - 4);
      element = std::ldexp(std::round(element / step) * step, -(head % 7 % 3));
    }
  }
  return values;
}

/// Heads whose last eight elements are zeros, which any RMS norm leaves as they are.
inline Values fp8_latents(int count, int head_size, unsigned seed) {
  Values values = fp8_heads(count, head_size, seed);
  for (auto end = values.begin(); end != values.end();) {
    end += head_size;
    std::fill(end - 8, end, 0.0F);
  }
  return values;
}

/// An element errs by half a step. That is at most 1/32 of it, or else half of the least step,
/// of which the greatest element has 1,984.
inline std::vector<Expected> rounded_to_fp8(std::span<const float> head) {
  double greatest = 0;
  for (const double element : head) greatest = std::max(greatest, std::abs(element));
  std::vector<Expected> expected;
  for (const double element : head) {
    const double half_step = std::max(std::abs(element) / 32, greatest / (2 * 1984));
    expected.push_back({element, half_step + 4 * rounding * std::abs(element)});
  }
  return expected;
}

}  // namespace troupe::test
