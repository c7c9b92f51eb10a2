// What the running choices mean for one that wants to start.
#pragma once

#include <list>

#include "core/scheduling/choice_state.hpp"

namespace troupe {

/// In the order of admission.
using RunningChoices = std::list<ChoiceState*>;

/// A choice waits for one that is ahead in turn and will cache more of its prefix than the
/// `num_cached` positions that it has found. It also waits for any of its own request that is
/// catching up, since a request's choices give their first outputs in order.
bool awaits_another(const ChoiceState& choice, int num_cached, const RunningChoices& running);

/// Choices take blocks as they compute, so those that are catching up have a claim on more.
int blocks_claimed(const RunningChoices& running);

/// Bounds when prompts will have been read. Only the first is sure of any tokens in a step, so at
/// worst they are read one after another, in the order in which they started.
class ReadingOrder {
 public:
  explicit ReadingOrder(int tokens_per_step) : tokens_per_step_(tokens_per_step) {}

  /// Returns the most steps until a prompt with so many tokens left has none.
  int add(int num_tokens);

 private:
  int tokens_per_step_;
  int num_steps_ = 0;
};

}  // namespace troupe
