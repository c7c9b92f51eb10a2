// Integer arithmetic for sizes and tiles.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/support/arithmetic.hpp"

namespace troupe::cpu {

inline constexpr int cache_line_bytes = 64;
/// The floats in a cache line, which is also the widest vector.
inline constexpr int line_floats = 16;

/// For exponents from -126 to 127.
constexpr float two_to_the(int exponent) {
  return std::bit_cast<float>((127 + exponent) << 23);
}

/// The integers from `first` up to, but not including, `end`.
struct Range {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }

  Range shifted(int by) const { return {first + by, end + by}; }
  /// The least range that holds both.
  Range joined(Range other) const {
    return {std::min(first, other.first), std::max(end, other.end)};
  }
  /// What both hold. Its size is not positive if that is nothing.
  Range within(Range other) const {
    return {std::max(first, other.first), std::min(end, other.end)};
  }

  /// Part `index` of `count` whose sizes differ by one at most.
  Range part(int index, int count) const {
    const std::int64_t whole = size();
    return {first + static_cast<int>(whole * index / count),
            first + static_cast<int>(whole * (index + 1) / count)};
  }
};

}  // namespace troupe::cpu
