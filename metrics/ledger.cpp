#include "metrics/ledger.hpp"

#include <algorithm>
#include <utility>

#include "core/support/check.hpp"
#include "core/support/overloaded.hpp"

namespace troupe {
namespace {

/// Replies show microseconds. Cutting the moments, not the intervals, keeps their sums exact.
TimePoint whole_microseconds(TimePoint time) {
  return std::chrono::floor<std::chrono::microseconds>(time);
}

/// Two actors stamp a choice's events, and the scheduler may preempt it a moment before the
/// detokenizer has seen its last token. A timeline never runs backwards.
TimePoint not_before_the_rest(const Timeline& timeline, TimePoint time) {
  std::optional<TimePoint> latest =
      std::max({timeline.queued, timeline.scheduled, timeline.last_token});
  if (!timeline.stalls.empty()) latest = std::max(*latest, timeline.stalls.back().end);
  return std::max(whole_microseconds(time), latest.value_or(timeline.arrival));
}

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

/// A grammar's end is found in the step after the last token. It stands for an end token, and
/// takes that moment, so that the phases add up to what the client waited.
void generate_until_finished(Timeline& timeline, FinishReason reason) {
  if (is_completed(reason) && timeline.last_token) timeline.last_token = timeline.finished;
}

void blame(RequestRecord& record, ErrorCause cause, const std::string& message) {
  if (cause < record.error_cause) return;
  record.error_cause = cause;
  record.error = message;
}

void sum_up(RequestRecord& record) {
  TimePoint first_finish = TimePoint::max();
  for (const ChoiceRecord& choice : record.choices) {
    first_finish = std::min(first_finish, choice.timeline.finished);
    record.outcome = std::max(record.outcome, choice.finish_reason);
    record.cached_tokens += choice.cached_tokens;
    record.shared_prompt_tokens += choice.shared_prompt_tokens;
  }
  record.timeline = merge(record.choices);
  generate_until_finished(record.timeline, record.outcome);
  record.straggler_time = record.timeline.finished - first_finish;
}

}  // namespace

Ledger::Ledger(int engine, int num_blocks) : engine_(engine), kv_{.free = num_blocks} {}

LedgerUpdate Ledger::restate(TimePoint now) const {
  LedgerUpdate update;
  add_gauges(update.stats, now);
  return update;
}

void Ledger::begin_intake(RequestId id, int num_choices) {
  at_intake_.emplace(id, num_choices);
  num_choices_at_intake_ += num_choices;
}

bool Ledger::end_intake(RequestId id) {
  const auto request = at_intake_.extract(id);
  if (request) num_choices_at_intake_ -= request.mapped();
  return !request.empty();
}

LedgerUpdate Ledger::open(const AcceptedRequest& request, TimePoint now,
                          std::chrono::system_clock::time_point calendar_now) {
  OpenRequest& open = requests_[request.id];
  TROUPE_CHECK(open.states.empty());
  open.num_open = request.num_choices();
  open.states.assign(open.num_open, State::waiting);
  num_never_scheduled_ += open.num_open;

  const TimePoint arrival = whole_microseconds(std::min(request.arrival, now));
  RequestRecord& record = open.record;
  record.id = request.name;
  record.tenant = request.tenant;
  record.traceparent = request.traceparent;
  record.tracestate = request.tracestate;
  record.temperature = request.prompts.at(0).rules->temperature;
  record.top_p = request.prompts.at(0).rules->top_p;
  record.arrival_time = calendar_now - (now - arrival);
  record.engine = engine_;
  record.n = request.n;
  for (const AcceptedPrompt& prompt : request.prompts)
    record.prompt_tokens += std::ssize(*prompt.tokens);
  for (int index = 0; index < open.num_open; ++index) {
    const AcceptedPrompt& prompt = request.prompt_of(index);
    record.choices.push_back({.index = index,
                              .timeline = {.arrival = arrival},
                              .max_tokens = prompt.max_tokens,
                              .prompt_tokens = static_cast<int>(prompt.tokens->size())});
  }
  LedgerUpdate update{.stats = {.prompt_tokens = record.prompt_tokens}};
  add_gauges(update.stats, now);
  return update;
}

LedgerUpdate Ledger::apply(const StepReport& report, TimePoint now) {
  LedgerUpdate update{.stats = {.work = report.totals.step,
                                .discarded_tokens = report.totals.discarded_tokens,
                                .prefix_query_tokens = report.totals.prefix_query_tokens,
                                .prefix_hit_tokens = report.totals.prefix_hit_tokens}};
  for (const ChoiceEvent& event : report.events) apply(event, update);
  kv_ = report.totals.kv;
  short_of_kv_ = report.totals.short_of_kv;
  add_gauges(update.stats, now);
  return update;
}

void Ledger::lose_reply(RequestId id, const std::string& cause) {
  const auto found = requests_.find(id);
  if (found != requests_.end() && !std::exchange(found->second.is_reply_lost, true))
    blame(found->second.record, ErrorCause::reply, cause);
}

LedgerUpdate Ledger::fail_all(const std::string& cause, TimePoint now) {
  LedgerUpdate update;
  while (!requests_.empty()) {
    auto& [id, request] = *requests_.begin();
    blame(request.record, ErrorCause::server, cause);
    for (int index = 0; index < std::ssize(request.states); ++index) {
      const Choice choice = choice_of(request, index);
      if (choice.state == State::finished) continue;
      finish(choice, FinishReason::error, not_before_the_rest(choice.record.timeline, now),
             update.stats);
    }
    close(id, update);
  }
  at_intake_.clear();
  num_choices_at_intake_ = 0;
  kv_ = {.free = kv_.total()};
  add_gauges(update.stats, now);
  return update;
}

Ledger::Choice Ledger::choice_of(OpenRequest& request, int index) {
  return {request, request.record.choices.at(index), request.states.at(index)};
}

void Ledger::apply(const ChoiceEvent& event, LedgerUpdate& update) {
  const Choice choice = choice_of(requests_.at(event.choice.request), event.choice.index);
  TROUPE_CHECK(choice.state != State::finished);
  Timeline& timeline = choice.record.timeline;
  StepStats& stats = update.stats;
  const TimePoint time = not_before_the_rest(timeline, event.time);
  std::visit(
      Overloaded{
          [&](const event::Queued&) { timeline.queued = time; },
          [&](const event::Scheduled&) {
            if (!timeline.scheduled) timeline.scheduled = time;
            enter(choice, State::running, time, stats);
          },
          [&](const event::Preempted&) { enter(choice, State::preempted, time, stats); },
          [&](const event::Yielded&) { enter(choice, State::waiting, time, stats); },
          [&](const event::Recomputed& work) { timeline.recomputed_tokens += work.num_tokens; },
          [&](const event::Prefilled& prefill) {
            choice.record.cached_tokens = prefill.cached_tokens;
            choice.record.shared_prompt_tokens = prefill.shared_tokens;
            stats.prefilled_tokens += choice.record.prompt_tokens;
            stats.cached_tokens += prefill.cached_tokens;
            stats.shared_prompt_tokens += prefill.shared_tokens;
          },
          [&](const event::Sampled& token) {
            count_token(timeline, time, stats);
            if (token.finish_reason) finish(choice, *token.finish_reason, time, stats);
          },
          [&](const event::Ended& end) {
            const ErrorCause cause = end.is_stuck ? ErrorCause::constraint : ErrorCause::server;
            if (end.reason == FinishReason::error) blame(choice.request.record, cause, end.error);
            choice.record.is_corrupted = end.is_corrupted;
            finish(choice, end.reason, time, stats);
          },
      },
      event.what);
  if (choice.request.num_open == 0) close(event.choice.request, update);
}

void Ledger::count_token(Timeline& timeline, TimePoint time, StepStats& stats) {
  if (timeline.last_token) {
    const Duration gap = time - *timeline.last_token;
    ++timeline.num_gaps;
    timeline.gap_total += gap;
    timeline.max_itl = std::max(timeline.max_itl.value_or(gap), gap);
    stats.samples.itl.push_back(gap);
  } else {
    timeline.first_token = time;
    stats.samples.arrival_to_first_token.push_back(time - timeline.arrival);
  }
  timeline.last_token = time;
  ++timeline.output_tokens;
  ++stats.output_tokens;
}

void Ledger::enter(const Choice& choice, State state, TimePoint time, StepStats& stats) {
  Timeline& timeline = choice.record.timeline;
  if (choice.state == State::preempted) {
    timeline.stalls.back().end = time;
    stats.samples.preempted_time.push_back(time - timeline.stalls.back().start);
  }
  if (state == State::preempted) {
    timeline.stalls.push_back({time, time});
    ++timeline.num_preemptions;
    ++stats.num_preemptions;
  }
  --count_of(choice.state);
  if (state != State::finished) ++count_of(state);
  choice.state = state;
}

void Ledger::finish(const Choice& choice, FinishReason reason, TimePoint time, StepStats& stats) {
  if (choice.request.is_reply_lost) reason = FinishReason::error;
  enter(choice, State::finished, time, stats);
  choice.record.finish_reason = reason;
  choice.record.timeline.finished = time;
  generate_until_finished(choice.record.timeline, reason);
  --choice.request.num_open;
}

int& Ledger::count_of(State state) {
  if (state == State::waiting) return num_never_scheduled_;
  return state == State::running ? num_running_ : num_preempted_;
}

void Ledger::close(RequestId id, LedgerUpdate& update) {
  RequestRecord record = std::move(requests_.extract(id).mapped().record);
  sum_up(record);
  update.finished.push_back({id, std::make_shared<const RequestRecord>(std::move(record))});
}

void Ledger::add_gauges(StepStats& stats, TimePoint now) const {
  stats.engine = engine_;
  stats.time = now;
  stats.gauges = gauges();
}

Gauges Ledger::gauges() const {
  return {.requests_in_flight = static_cast<int>(requests_.size() + at_intake_.size()),
          .running = num_running_,
          .waiting = num_choices_at_intake_ + num_never_scheduled_ + num_preempted_,
          .preempted = num_preempted_,
          .waiting_for_kv = short_of_kv_ ? num_never_scheduled_ : 0,
          .kv = kv_,
          .waiting_for_intake = num_choices_at_intake_};
}

}  // namespace troupe
