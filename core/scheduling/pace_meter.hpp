// Follows what a token has cost of late, for intake's estimates.
#pragma once

#include <algorithm>
#include <span>

#include "core/queue_change.hpp"
#include "core/scheduling/cost_model.hpp"

namespace troupe {

class PaceMeter {
 public:
  void note(std::span<const StepPart> parts, const CostRates& rates, Duration time) {
    Sum decode;
    Sum prefill;
    for (const StepPart& part : parts) {
      Sum& sum = part.is_prefill ? prefill : decode;
      sum.seconds += rates.of(part);
      sum.tokens += part.num_rows;
    }
    const double expected = rates.step + decode.seconds + prefill.seconds;
    // The process may have been suspended in this step.
    const double scale = expected > 0 ? std::min(to_seconds(time) / expected, 3.0) : 1;
    decode_.add(decode, scale);
    prefill_.add(prefill, scale);
    step_.add({rates.step, 1}, scale);
  }

  /// Until a kind of token has been seen, it is taken to cost what the other does.
  Pace pace() const {
    return {.step = step_.each(),
            .decode = (decode_.tokens > 0 ? decode_ : prefill_).each(),
            .prefill = (prefill_.tokens > 0 ? prefill_ : decode_).each()};
  }

 private:
  struct Sum {
    double seconds = 0;
    double tokens = 0;

    void add(const Sum& step, double scale) {
      constexpr double kept = 0.9;
      if (step.tokens == 0) return;
      seconds = kept * seconds + scale * step.seconds;
      tokens = kept * tokens + step.tokens;
    }
    double each() const { return tokens > 0 ? seconds / tokens : 0; }
  };

  Sum step_;
  Sum decode_;
  Sum prefill_;
};

}  // namespace troupe
