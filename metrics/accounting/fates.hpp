// Gives each position that was computed its fate.
#pragma once

#include "metrics/accounting/planned_step.hpp"
#include "metrics/accounting/request_account.hpp"

namespace troupe {

/// A step has landed. What it computed for a request that has ended is settled at once.
void note_computed(const PlannedStep& step, StepStats& stats);

/// The step that has just landed checked drafts, and gave `num_outputs`: fewer than it could, if
/// the choice ended among them.
void note_checked(RequestAccount& request, ChoiceAccount& choice, DraftCheck check,
                  int num_outputs);

/// The last row of a run gave an error, so it is no part of the outputs before it.
inline void note_failed_row(RequestAccount& request, ChoiceAccount& choice) {
  ++request.record.work[Fate::abandoned];
  --choice.num_unsent;
}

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
