#include "metrics/accounting/fates.hpp"

namespace troupe {

void note_computed(const PlannedStep& step, StepStats& stats) {
  for (std::size_t i = 0; const StepPart& part : step.parts()) {
    RequestAccount& request = step.owner_of(i++);
    ChoiceAccount& choice = request.choices[part.choice.index];
    WorkTokens& work = request.is_closed() ? stats.late_work : request.record.work;
    const int num_new = part.num_rows - part.num_recomputed;
    if (part.num_recomputed > 0) work[Fate::recomputed] += part.num_recomputed;
    if (choice.stage == ChoiceStage::finished) {
      work[choice.is_completed ? Fate::discarded : Fate::abandoned] += num_new;
    } else {
      choice.num_unsent += num_new;
    }
  }
  stats.settled_work += stats.late_work;
}

WorkTokens work_so_far(const RequestAccount& request) {
  WorkTokens work = request.record.work;
  if (!request.is_streamed) return work;
  for (const ChoiceAccount& choice : request.choices) work[Fate::delivered] += choice.num_sent;
  return work;
}

WorkTokens final_work(const RequestAccount& request, FinishReason outcome) {
  // A whole reply is all or nothing, so even its finished choices may reach nobody.
  const bool is_handed_over = request.is_streamed || is_completed(outcome);
  WorkTokens work = request.record.work;
  for (const ChoiceAccount& choice : request.choices) {
    work[is_handed_over ? Fate::delivered : Fate::abandoned] += choice.num_sent;
    work[Fate::abandoned] += choice.num_unsent;
  }
  return work;
}

}  // namespace troupe
