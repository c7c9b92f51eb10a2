// Between the engine's monotonic time and the Unix time of those who ask.
#pragma once

#include <chrono>
#include <cmath>

#include "core/time.hpp"

namespace troupe {

/// One moment on both clocks.
struct Calendar {
  TimePoint now;
  double unix_now = 0;

  /// To the microsecond.
  double unix_time_of(TimePoint time) const {
    return std::round((unix_now + to_seconds(time - now)) * 1e6) / 1e6;
  }
  TimePoint time_of(double unix_time) const {
    return now + std::chrono::round<Duration>(std::chrono::duration<double>(unix_time - unix_now));
  }
};

}  // namespace troupe
