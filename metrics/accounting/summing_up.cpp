#include "metrics/accounting/summing_up.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace troupe {
namespace {

void keep_earliest(std::optional<TimePoint>& kept, std::optional<TimePoint> other) {
  if (other && (!kept || *other < *kept)) kept = other;
}

std::vector<TimeSpan> unite(std::vector<TimeSpan> spans) {
  std::ranges::sort(spans, {}, &TimeSpan::start);
  std::vector<TimeSpan> united;
  for (const TimeSpan& span : spans) {
    if (united.empty() || span.start > united.back().end) united.push_back(span);
    united.back().end = std::max(united.back().end, span.end);
  }
  return united;
}

/// A request's timeline: the earliest beginnings, the latest ends, and the gaps and counts pooled.
Timeline merge(const std::vector<ChoiceRecord>& choices) {
  const Timeline& first = choices.at(0).timeline;
  Timeline merged{.arrival = first.arrival, .finished = first.finished};
  for (const ChoiceRecord& record : choices) {
    const Timeline& choice = record.timeline;
    keep_earliest(merged.queued, choice.queued);
    keep_earliest(merged.scheduled, choice.scheduled);
    keep_earliest(merged.first_token, choice.first_token);
    // An unset optional compares below every value, so a maximum skips it.
    merged.last_token = std::max(merged.last_token, choice.last_token);
    merged.max_itl = std::max(merged.max_itl, choice.max_itl);
    merged.finished = std::max(merged.finished, choice.finished);
    merged.stalls.insert(merged.stalls.end(), choice.stalls.begin(), choice.stalls.end());
    merged.output_tokens += choice.output_tokens;
    merged.num_preemptions += choice.num_preemptions;
    merged.recomputed_tokens += choice.recomputed_tokens;
    merged.num_gaps += choice.num_gaps;
    merged.gap_total += choice.gap_total;
  }
  merged.stalls = unite(std::move(merged.stalls));
  return merged;
}

/// Of several that finished together, the last.
const ChoiceRecord& last_to_finish(std::span<const ChoiceRecord> choices) {
  const ChoiceRecord* last = choices.data();
  for (const ChoiceRecord& choice : choices) {
    if (choice.timeline.finished >= last->timeline.finished) last = &choice;
  }
  return *last;
}

Straggler straggler_among(std::span<const ChoiceRecord> siblings) {
  const ChoiceRecord& last = last_to_finish(siblings);
  Straggler straggler{.index = last.index};
  for (const ChoiceRecord& sibling : siblings)
    straggler.idle_slot_time += last.timeline.finished - sibling.timeline.finished;
  return straggler;
}

}  // namespace

RequestRecord first_record(const AcceptedRequest& request, TimePoint arrival) {
  RequestRecord record{.id = request.name,
                       .traceparent = request.traceparent,
                       .n = request.n,
                       .tenant = request.tenant,
                       .tracestate = request.tracestate,
                       .temperature = request.prompts.at(0).rules->temperature,
                       .top_p = request.prompts.at(0).rules->top_p};
  if (request.adapter) record.adapter = request.adapter->name;
  for (const AcceptedPrompt& prompt : request.prompts)
    record.prompt_tokens += std::ssize(*prompt.tokens);
  record.choices.reserve(request.num_choices());
  for (int index = 0; index < request.num_choices(); ++index) {
    const AcceptedPrompt& prompt = request.prompt_of(index);
    record.choices.push_back({.index = index,
                              .timeline = {.arrival = arrival},
                              .max_tokens = prompt.max_tokens,
                              .prompt_tokens = static_cast<int>(prompt.tokens->size()),
                              .seed = static_cast<std::int64_t>(request.seed + index)});
  }
  return record;
}

void generate_until_finished(Timeline& timeline, FinishReason reason) {
  if (is_completed(reason) && timeline.last_token) timeline.last_token = timeline.finished;
}

void sum_up(RequestRecord& record, int last_index, const Culprits& culprits) {
  TimePoint first_finish = TimePoint::max();
  for (const ChoiceRecord& choice : record.choices) {
    first_finish = std::min(first_finish, choice.timeline.finished);
    record.outcome = std::max(record.outcome, choice.finish_reason);
    record.cached_tokens += choice.cached_tokens;
    record.shared_prompt_tokens += choice.shared_prompt_tokens;
    record.stored_tokens += choice.stored_tokens;
    record.drafts += choice.drafts;
  }
  record.timeline = merge(record.choices);
  generate_until_finished(record.timeline, record.outcome);
  record.straggler_time = record.timeline.finished - first_finish;
  for (std::size_t first = 0; record.n > 1 && first < record.choices.size(); first += record.n)
    record.stragglers.push_back(
        straggler_among(std::span(record.choices).subspan(first, record.n)));

  const Breakdown& time = record.breakdown = record.choices.at(last_index).breakdown;
  record.delayed_by = worst_delays(culprits, time.total() - time[TimeCause::intake] -
                                                 time[TimeCause::own] - time[TimeCause::engine]);
}

}  // namespace troupe
