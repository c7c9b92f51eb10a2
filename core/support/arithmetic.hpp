// Rounding sizes up to whole units.
#pragma once

#include <cstdint>

namespace troupe {

template <class Int>
constexpr Int divide_up(Int value, std::int64_t divisor) {
  return static_cast<Int>((value + divisor - 1) / divisor);
}

template <class Int>
constexpr Int round_up(Int value, std::int64_t multiple) {
  return static_cast<Int>(divide_up(value, multiple) * multiple);
}

}  // namespace troupe
