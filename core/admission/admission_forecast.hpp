// The forecast admission policy: a choice starts once the KV cache is predicted to hold it, beside
// the running ones, to its end.
#pragma once

#include <span>

#include "core/admission/demand_forecast.hpp"
#include "core/admission/kv_peak.hpp"
#include "core/admission/length_predictor.hpp"
#include "core/admission/wave.hpp"
#include "core/kv/cache_layout.hpp"
#include "core/scheduler_config.hpp"

namespace troupe {

class AdmissionForecast {
 public:
  /// `layout` must outlive it.
  AdmissionForecast(const SchedulerConfig& config, const CacheLayout& layout)
      : config_(config), layout_(layout), peak_(config.num_blocks, layout) {}

  /// Learns from a choice that has ended after its prompt was read, by itself or not.
  void note_end(const Wave& choice, bool is_whole);

  /// How many of a waiting wave may start in the step being planned, in which the running choices
  /// have all caught up with their lengths. Those that are less important do not count: they would
  /// be preempted. At least one, if there are no others, so nothing waits for ever.
  int num_admissible(const Wave& wave, std::span<const Wave> running);

 private:
  bool fits_at_worst(const Wave& wave, std::span<const Wave> rivals) const;
  int num_that_fit(Wave wave, std::span<const Wave> rivals, const DemandForecast& forecast);

  SchedulerConfig config_;
  const CacheLayout& layout_;
  RecentLengths recent_;
  KvPeak peak_;
};

}  // namespace troupe
