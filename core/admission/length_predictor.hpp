// Predicts how long an output will be, from the lengths that recent ones reached.
#pragma once

#include <deque>
#include <span>
#include <vector>

namespace troupe {

struct SeenLength {
  int num_tokens = 0;
  /// The choice ended by itself. Otherwise it was cut off or is still running, which shows only
  /// that it would have been longer.
  bool is_whole = false;

  /// At one length, whole ones come first: the others were there to see them end.
  bool operator<(const SeenLength& other) const {
    return num_tokens != other.num_tokens ? num_tokens < other.num_tokens
                                          : is_whole && !other.is_whole;
  }
};

/// The lengths of the choices that ended last.
class RecentLengths {
 public:
  static constexpr int capacity = 256;

  void add(SeenLength length);
  std::span<const SeenLength> sorted() const { return sorted_; }

 private:
  std::deque<SeenLength> by_age_;
  std::vector<SeenLength> sorted_;
};

/// Kaplan and Meier's estimate of the lengths' distribution. Short outputs end first, so those that
/// have ended would alone give too low a figure, most of all from cold and when lengths grow.
class LengthPredictor {
 public:
  static constexpr int length_without_history = 256;

  LengthPredictor(const RecentLengths& recent, std::vector<SeenLength> running);

  /// The length by which the share `quantile` of the outputs that reach `num_tokens` have ended.
  int predict(int num_tokens, double quantile) const;

 private:
  struct Point {
    int num_tokens;
    double share_longer;
  };

  std::vector<Point> curve_;  ///< One for each whole length, shortest first.
  int longest_ = 0;
};

}  // namespace troupe
