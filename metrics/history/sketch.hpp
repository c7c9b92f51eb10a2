// Percentiles of durations to within 1%, in memory that does not grow with their number.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "core/time.hpp"

namespace troupe {

/// Counts samples in bins whose bounds grow by a constant factor, as DDSketch does. A sum of
/// sketches is the sketch of all their samples, so any window's percentiles are as good.
class Sketch {
 public:
  void add(Duration sample, std::int64_t count = 1);
  Sketch& operator+=(const Sketch& other);

  std::int64_t count() const { return count_; }
  /// These three are zero without samples. The first two are exact.
  Duration max() const { return max_; }
  Duration mean() const { return count_ == 0 ? Duration{} : Duration(std::llround(sum_ / count_)); }
  /// The sample of rank ceil(`fraction` × count), and never above `max`.
  Duration quantile(double fraction) const;

 private:
  struct Bin {
    std::int32_t index = 0;
    std::uint32_t count = 0;  ///< Enough for an hour of a million equal samples a second.
  };

  void add_to_bin(std::int32_t index, std::uint32_t count);

  std::vector<Bin> bins_;  ///< Those that have samples, in order.
  std::int64_t count_ = 0;
  double sum_ = 0;  ///< In ticks, which could overflow an integer.
  Duration min_ = Duration::max();
  Duration max_{};
};

}  // namespace troupe
