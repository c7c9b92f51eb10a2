// How often one kind of guess is right, for one choice.
#pragma once

#include <algorithm>

namespace troupe {

/// The mean of a prior and the first outcomes, and later a moving mean.
class HitRate {
 public:
  HitRate() = default;
  explicit HitRate(float prior) : rate_(prior) {}

  float rate() const { return rate_; }

  void note(bool is_hit) {
    weight_ = std::min(weight_ + 1, max_weight);
    rate_ += ((is_hit ? 1.0F : 0.0F) - rate_) / weight_;
  }

  /// For a step that tried nothing, so that a bad stretch does not end all trying.
  void drift_to(float prior) { rate_ += (prior - rate_) / (2 * max_weight); }

 private:
  static constexpr float prior_weight = 6;
  static constexpr float max_weight = 40;

  float rate_ = 0;
  float weight_ = prior_weight;
};

}  // namespace troupe
