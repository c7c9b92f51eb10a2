// Gives each position that was computed its fate.
#pragma once

#include "metrics/accounting/planned_step.hpp"
#include "metrics/accounting/request_account.hpp"

namespace troupe {

/// A step has landed. What it computed for a request that has ended is settled at once.
void note_computed(const PlannedStep& step, StepStats& stats);

/// A choice has given an output, which all that it has computed so far went into.
inline void note_output(const RequestAccount& request, ChoiceAccount& choice) {
  if (request.is_reply_lost) return;
  choice.num_sent += choice.num_unsent;
  choice.num_unsent = 0;
}

/// The fates that are certain while a request is open.
WorkTokens work_so_far(const RequestAccount& request);
/// All of them, once it has ended in this way.
WorkTokens final_work(const RequestAccount& request, FinishReason outcome);

}  // namespace troupe
