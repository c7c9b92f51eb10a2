// Moments on a benchmark's clock.
#pragma once

#include <chrono>

#include "core/time.hpp"

namespace troupe::bench {

inline TimePoint at(int milliseconds) {
  return TimePoint(std::chrono::milliseconds(milliseconds));
}

}  // namespace troupe::bench
