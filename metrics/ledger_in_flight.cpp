// The ledger's answer to "what is this request doing now?".
#include <optional>

#include "metrics/accounting/fates.hpp"
#include "metrics/accounting/summing_up.hpp"
#include "metrics/ledger.hpp"

namespace troupe {
namespace {

/// The metrics actor counts no step while it answers.
constexpr std::size_t enough_choices = 4096;

Activity activity_of(const ChoiceAccount& choice, Shortage shortage) {
  if (choice.stage == ChoiceStage::finished) return Activity::finished;
  if (choice.stage == ChoiceStage::preempted) return Activity::preempted;
  if (choice.stage == ChoiceStage::running)
    return choice.is_prefilled ? Activity::decoding : Activity::prefilling;
  if (shortage == Shortage::none) return Activity::ready;
  return shortage == Shortage::kv ? Activity::waiting_for_kv : Activity::waiting_for_slot;
}

}  // namespace

std::vector<RequestInFlight> Ledger::in_flight(const InFlightQuery& query, TimePoint now) const {
  std::optional<PlannedStep> step;
  if (!steps_.empty()) step.emplace(steps_.front()).price(rates_, info_.max_num_batched_tokens);
  const Situation present = situation(step ? &*step : nullptr);
  std::vector<RequestInFlight> found;
  std::size_t num_choices = 0;
  for (const RequestAccount* request : open_) {
    if (found.size() >= query.limit || num_choices >= enough_choices) break;
    const RequestName& name = *request->name;
    if ((query.tenant && name.tenant != *query.tenant) || (query.id && name.id != *query.id))
      continue;
    found.push_back(describe(*request, present, now));
    num_choices += request->choices.size();
  }
  return found;
}

RequestInFlight Ledger::describe(const RequestAccount& request, const Situation& situation,
                                 TimePoint now) const {
  RequestInFlight shown{.record = request.record};
  int last_open = 0;
  for (ChoiceRecord& choice : shown.record.choices) {
    const ChoiceAccount& account = request.choices[choice.index];
    shown.activities.push_back(activity_of(account, situation.shortage));
    if (account.stage == ChoiceStage::finished) continue;
    last_open = choice.index;
    Timeline& timeline = choice.timeline;
    choice.finish_reason = FinishReason::abort;  // So that its last token keeps its moment.
    timeline.finished = not_before_the_rest(timeline, now);
    if (account.stage == ChoiceStage::preempted) timeline.stalls.back().end = timeline.finished;
    choice.breakdown = time_books_.breakdown_so_far(request, account, timeline, situation);
  }
  Culprits culprits = request.choices[last_open].culprits;
  time_books_.add_culprits(request, request.choices[last_open], culprits);
  sum_up(shown.record, last_open, culprits);
  shown.record.work = work_so_far(request);
  return shown;
}

}  // namespace troupe
