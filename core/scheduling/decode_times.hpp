// How long small steps with no prompt tokens have taken of late, for each number of rows.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

namespace troupe {

/// Kernels take rows in tiles, so 6 rows may cost little more than 1, and 7 a third more than 6.
/// The cost model's sizes are too coarse to show that.
class DecodeTimes {
 public:
  static constexpr int max_rows = 24;

  /// In seconds.
  std::optional<double> of(int num_rows) const {
    return num_rows <= max_rows ? sizes_[num_rows].seconds : std::nullopt;
  }

  /// A time falls sooner than it rises, since noise only ever slows a step.
  void note(int num_rows, double seconds) {
    if (num_rows > max_rows) return;
    Size& size = sizes_[num_rows];
    const double before = size.seconds.value_or(seconds);
    size.seconds = before + (std::min(seconds, 2 * before) - before) / (seconds < before ? 2 : 8);
    size.last_step = ++num_steps_;
    if (num_steps_ % steps_between_lapses == 0) forget_oldest();
  }

 private:
  /// A size that was slow once would never be chosen, and so never be timed again.
  static constexpr int steps_between_lapses = 64;

  struct Size {
    std::optional<double> seconds;
    std::int64_t last_step = 0;
  };

  void forget_oldest() {
    const auto age = [&](const Size& size) {
      return size.seconds ? num_steps_ - size.last_step : 0;
    };
    Size& oldest = *std::ranges::max_element(sizes_, {}, age);
    if (age(oldest) >= steps_between_lapses) oldest.seconds.reset();
  }

  std::array<Size, max_rows + 1> sizes_{};
  std::int64_t num_steps_ = 0;
};

}  // namespace troupe
