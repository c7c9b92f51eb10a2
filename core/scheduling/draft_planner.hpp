// Adds drafts to a step once all else is in it, so that they get only what nothing else wants.
#pragma once

#include <vector>

#include "core/scheduler_config.hpp"
#include "core/scheduling/admitter.hpp"
#include "core/scheduling/cost_model.hpp"
#include "core/scheduling/draft_lengths.hpp"
#include "core/scheduling/step_builder.hpp"
#include "core/step.hpp"

namespace troupe {

class DraftPlanner {
 public:
  /// What the rest of the step has left.
  struct Room {
    Obstacle obstacle = Obstacle::none;
    int num_blocks = 0;
  };

  /// All must outlive it. Without speculation it does nothing.
  DraftPlanner(const SchedulerConfig& config, const CacheLayout& layout, Admitter& admitter);

  /// A step has landed.
  void note(const StepWork& step, const StepResult& result);
  /// Returns the blocks that the drafts took.
  int add_drafts(StepBuilder& step, const Room& room, const CostRates& rates);

 private:
  int max_drafts(const StepBuilder& step) const;
  DraftOffers offers_for(const StepBuilder& step) const;
  std::vector<int> choose(const StepBuilder& step, const CostRates& rates) const;

  const SchedulerConfig& config_;
  const CacheLayout& layout_;
  Admitter& admitter_;
  std::vector<Proposal> proposals_;
  DecodeTimes times_;
};

}  // namespace troupe
