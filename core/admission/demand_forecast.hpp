// Predicts the KV blocks that a wave will hold, and for how many steps.
#pragma once

#include <span>
#include <vector>

#include "core/admission/kv_peak.hpp"
#include "core/admission/length_predictor.hpp"
#include "core/admission/wave.hpp"
#include "core/kv/cache_layout.hpp"

namespace troupe {

/// Good for the step being planned.
class DemandForecast {
 public:
  DemandForecast(const CacheLayout& layout, const RecentLengths& recent,
                 std::span<const Wave> running);

  /// Whether a wave that has yet to start is expected to reach `max_tokens`.
  bool runs_to_limit(const Wave& wave) const;

  /// Adds a demand for each choice that needs blocks, and returns the wave's last step.
  int add_demands(const Wave& wave, std::vector<KvDemand>& demands) const;

 private:
  int output_length(const Wave& wave, int next_output) const;

  const CacheLayout& layout_;
  LengthPredictor predictor_;
};

}  // namespace troupe
