// The forecast admission policy: a choice starts once the KV cache is predicted to hold it, beside
// the running ones, to its end.
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "core/choice_state.hpp"
#include "core/kv_peak.hpp"
#include "core/length_predictor.hpp"
#include "core/scheduler_config.hpp"

namespace troupe {

/// Choices that would compute one sequence together, and fork at its end.
struct Wave {
  const ChoiceState& leader;
  std::span<ChoiceState* const> followers;
  std::span<const BlockId> blocks;  ///< Those that the leader has, or has found.
  int num_tokens_left = 0;          ///< Before it forks, once the step being planned is done.
  std::int64_t num_behind = 0;      ///< Waiting choices that are as important as its leader.
};

class AdmissionForecast {
 public:
  explicit AdmissionForecast(const SchedulerConfig& config)
      : config_(config), peak_(config.num_blocks, config.block_size) {}

  /// Learns from a choice that has ended, by itself or not.
  void note_end(const ChoiceState& choice, bool is_whole);

  /// How many of a waiting wave may start in the step being planned, in which the running choices
  /// have all caught up with their lengths. Those that are less important do not count: they would
  /// be preempted. At least one, if there are no others, so nothing waits for ever.
  int num_admissible(const Wave& wave, const std::list<ChoiceState*>& running);

 private:
  bool fits_at_worst(const Wave& wave, std::span<const Wave> rivals) const;
  bool is_too_soon(const Wave& wave, std::span<const Wave> rivals) const;
  /// Returns the wave's last step.
  int add_demands(const Wave& wave, const LengthPredictor& predictor, int num_decoding,
                  std::vector<KvDemand>& demands) const;

  SchedulerConfig config_;
  RecentLengths recent_;
  KvPeak peak_;
};

}  // namespace troupe
