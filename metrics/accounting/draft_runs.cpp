#include "metrics/accounting/draft_runs.hpp"

namespace troupe {
namespace {

struct Run {
  int num_tokens = 0;
  const event::Ended* end = nullptr;  ///< Set if its last row gave no token, but ended the choice.
};

Run run_after(std::span<const ChoiceEvent> events) {
  Run run;
  for (const ChoiceEvent& event : events.subspan(1)) {
    if (event.choice != events.front().choice) break;
    run.end = std::get_if<event::Ended>(&event.what);
    if (!std::holds_alternative<event::Sampled>(event.what)) break;
    ++run.num_tokens;
  }
  return run;
}

}  // namespace

int count_run(RequestAccount& request, std::span<const ChoiceEvent> events, bool keeps_checks,
              StepStats& stats) {
  const int index = events.front().choice.index;
  const auto& verified = std::get<event::Verified>(events.front().what);
  const DraftCheck check{verified.num_drafted, verified.num_accepted};
  ChoiceRecord& record = request.record.choices.at(index);
  record.drafts.add(check);
  if (keeps_checks) record.draft_checks.push_back(check);
  stats.drafts.add(check);

  const Run run = run_after(events);
  WorkTokens wasted;
  wasted[Fate::draft_rejected] = check.num_drafted - check.num_accepted;
  wasted[Fate::discarded] = check.num_accepted + (run.end != nullptr ? 0 : 1) - run.num_tokens;
  if (run.end != nullptr && run.end->reason == FinishReason::error) wasted[Fate::abandoned] = 1;
  request.record.work += wasted;
  request.choices.at(index).num_unsent -= static_cast<int>(wasted.total());
  return run.num_tokens;
}

}  // namespace troupe
