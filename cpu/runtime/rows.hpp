// A view of activations.
#pragma once

#include <cstdint>

#include "cpu/runtime/arithmetic.hpp"

namespace troupe::cpu {

/// [count, width]. A row starts on a cache line and is followed by padding, which kernels may
/// overwrite and must not trust.
struct Rows {
  float* data = nullptr;
  int count = 0;
  int width = 0;
  std::int64_t stride = 0;

  float* operator[](int row) const { return data + row * stride; }

  Rows slice(Range rows) const { return {(*this)[rows.first], rows.size(), width, stride}; }
  /// These rows start anywhere, and what follows them is not padding.
  Rows columns(int first, int number) const { return {data + first, count, number, stride}; }

  /// Leaves room for the last pair of vectors, and is an odd number of cache lines, so that
  /// neighbouring rows fall in different cache sets even when the width is a power of two.
  static constexpr std::int64_t stride_for(std::int64_t width) {
    return round_up(width, 2 * line_floats) + line_floats;
  }
};

}  // namespace troupe::cpu
