// How long a tenant's outputs are. `max_tokens` alone would often be far too high.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "core/admission/length_predictor.hpp"

namespace troupe {

class OutputLengths {
 public:
  static constexpr int num_samples = 32;
  /// Equally likely lengths, shortest first.
  using Samples = std::array<int, num_samples>;

  void add(SeenLength length) {
    recent_.add(length);
    ++num_unused_;
  }

  /// Whether enough outputs have ended, or enough steps have passed, to change the samples.
  bool is_stale(std::int64_t step) const {
    return num_unused_ >= std::ssize(recent_.sorted()) / 16 || step >= step_ + 32;
  }

  /// Past the longest that has been seen, as much is taken to come again, and no more: a request is
  /// not refused on a guess.
  void refresh(std::vector<SeenLength> running, std::int64_t step) {
    int longest = recent_.sorted().empty() ? 0 : recent_.sorted().back().num_tokens;
    for (const SeenLength& length : running) longest = std::max(longest, length.num_tokens);
    const LengthPredictor predictor(recent_, std::move(running));
    for (int i = 0; i < num_samples; ++i)
      samples_[i] = std::min(predictor.predict(1, (i + 0.5) / num_samples), 2 * longest);
    num_unused_ = 0;
    step_ = step;
  }

  const Samples& samples() const { return samples_; }

 private:
  RecentLengths recent_;
  Samples samples_{};
  int num_unused_ = 0;
  std::int64_t step_ = 0;  ///< Of the last refresh.
};

}  // namespace troupe
