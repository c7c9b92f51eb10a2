#include "metrics/ledger.hpp"

#include <algorithm>
#include <utility>

#include "core/support/check.hpp"
#include "core/support/overloaded.hpp"
#include "metrics/accounting/draft_runs.hpp"
#include "metrics/accounting/fates.hpp"
#include "metrics/accounting/model_work.hpp"
#include "metrics/accounting/summing_up.hpp"

namespace troupe {
namespace {

bool is_waiting(ChoiceStage stage) {
  return stage != ChoiceStage::running && stage != ChoiceStage::finished;
}

void blame(RequestRecord& record, ErrorCause cause, const std::string& message) {
  if (cause < record.error_cause) return;
  record.error_cause = cause;
  record.error = message;
}

void add_block_samples(const std::vector<BlockStay>& stays, StepSamples& samples) {
  for (const BlockStay& stay : stays) {
    samples.block_lifetime.push_back(stay.lifetime);
    samples.block_idle_time.push_back(stay.idle_time);
    samples.block_reuse_gap.insert(samples.block_reuse_gap.end(), stay.reuse_gaps.begin(),
                                   stay.reuse_gaps.end());
  }
}

}  // namespace

Ledger::Ledger(int engine, const EngineInfo& info)
    : engine_(engine),
      info_(info),
      kv_{.free = info.num_blocks},
      weights_(std::make_shared<const WeightsVersion>(
          WeightsVersion{.fingerprint = info.system_fingerprint})),
      rates_(info.first_costs ? info.first_costs->rates() : CostRates{}) {}

LedgerUpdate Ledger::restate(TimePoint now) const {
  LedgerUpdate update;
  add_gauges(update.stats, now);
  return update;
}

void Ledger::begin_intake(RequestId id, int num_choices, TimePoint now) {
  at_intake_.emplace(id, Intake{num_choices, now});
  num_choices_at_intake_ += num_choices;
  waiting_room_.enter(now);
}

bool Ledger::end_intake(RequestId id) {
  const auto request = at_intake_.extract(id);
  if (!request) return false;
  num_choices_at_intake_ -= request.mapped().num_choices;
  waiting_room_.leave(request.mapped().since);
  return true;
}

LedgerUpdate Ledger::open(const AcceptedRequest& request, TimePoint now,
                          std::chrono::system_clock::time_point calendar_now) {
  RequestAccount& account = requests_[request.id];
  TROUPE_CHECK(account.choices.empty());
  const TimePoint arrival = whole_microseconds(std::min(request.arrival, now));
  account.id = request.id;
  account.name = std::make_shared<const RequestName>(
      RequestName{request.name, request.tenant, request.traceparent, arrival});
  account.is_streamed = request.is_streamed;
  account.num_open = request.num_choices();
  account.choices.assign(account.num_open, {.waiting_since = arrival});
  account.place = open_.insert(open_.end(), &account);
  account.record = first_record(request, arrival);
  account.record.arrival_time = calendar_now - (now - arrival);
  account.record.engine = engine_;
  account.adapter = request.adapter;
  stamp_fingerprint(account);
  account.record.max_draft_tokens = info_.max_draft_tokens;
  adapters_.change(account.record.adapter, 0, account.num_open);
  count_of(ChoiceStage::accepted) += account.num_open;
  waiting_room_.enter(arrival, account.num_open);
  bills_.add(account);

  LedgerUpdate update{.stats = {.prompt_tokens = account.record.prompt_tokens}};
  bills_.state(update.stats);
  add_gauges(update.stats, now);
  return update;
}

LedgerUpdate Ledger::apply(const StepReport& report, TimePoint now) {
  const StepTotals& totals = report.totals;
  LedgerUpdate update{.stats = {.work = totals.step,
                                .discarded_tokens = totals.discarded_tokens,
                                .prefix_query_tokens = totals.prefix_query_tokens,
                                .prefix_hit_tokens = totals.prefix_hit_tokens}};
  StepStats& stats = update.stats;
  if (totals.rates) rates_ = *totals.rates;
  pass_time(totals.time, totals.step, stats);

  if (totals.step) stats.samples.itl.reserve(report.events.size());
  if (totals.weights && totals.weights != weights_) {
    weights_ = totals.weights;
    ++weights_load_;
  }
  sleep_level_ = totals.sleep_level;
  TokenTimes times(stats.samples);
  for (std::span events(report.events); !events.empty(); events = events.subspan(1))
    apply(events, times, update);
  times.name_longest_gap();
  add_block_samples(totals.evicted, stats.samples);

  const auto find = [this](RequestId id) -> RequestAccount& { return requests_.at(id); };
  for (const auto& parts : totals.planned) steps_.emplace_back(parts, find);
  for (const KvShareChange& change : totals.kv_shares)
    bills_.change_share(find(change.request), change.growth);
  kv_ = totals.kv;
  short_of_kv_ = totals.short_of_kv;
  short_of_slots_ = totals.short_of_slots;
  num_deferred_ = totals.num_deferred;
  bills_.state(stats);
  for (const RequestId id : totals.retired) {
    RequestAccount& request = find(id);
    TROUPE_CHECK(request.is_closed() && request.kv_share == 0);
    bills_.remove(request);
    requests_.erase(id);
  }
  add_gauges(stats, now);
  return update;
}

/// Nothing changes between two reports, but that a step begins or ends. One that is still in flight
/// is taken to be running, so a client that leaves in the middle of it is told what it waited for.
void Ledger::pass_time(TimePoint time, const std::optional<StepWork>& landed, StepStats& stats) {
  bills_.charge_blocks(time, kv_.used);
  if (landed && !steps_.empty()) land(*landed, stats);
  PlannedStep* step = steps_.empty() ? nullptr : &steps_.front();
  if (step != nullptr) step->price(rates_, info_.max_num_batched_tokens);
  time_books_.advance(time, situation(step));
}

void Ledger::land(const StepWork& work, StepStats& stats) {
  PlannedStep& step = steps_.front();
  if (steps_.size() > 1) {  // While `step` still has the prices at which its time was booked.
    steps_[1].price(rates_, info_.max_num_batched_tokens);
    time_books_.rebook(step, work.start + work.duration, steps_[1]);
  }
  step.price(rates_, info_.max_num_batched_tokens);
  time_books_.advance(work.start, situation(nullptr));
  time_books_.advance(work.start + work.duration, situation(&step));
  bills_.charge_step(step, rates_, work.duration);
  note_computed(step, stats);
  if (info_.model_work) stats.estimated = info_.model_work->of(step.parts());
  steps_.pop_front();
}

Situation Ledger::situation(const PlannedStep* step) const {
  // The scheduler's flags are of its last plan, and a request may have come since.
  const bool is_full = short_of_slots_ || count_of(ChoiceStage::running) >= info_.max_num_seqs;
  Shortage shortage = is_full ? Shortage::slots : Shortage::none;
  if (short_of_kv_) shortage = Shortage::kv;
  return {step, shortage, num_waiting() > 0, bills_.holders()};
}

void Ledger::lose_reply(RequestId id, const std::string& cause) {
  const auto found = requests_.find(id);
  if (found == requests_.end() || found->second.is_closed()) return;
  if (!std::exchange(found->second.is_reply_lost, true))
    blame(found->second.record, ErrorCause::reply, cause);
}

LedgerUpdate Ledger::fail_all(const std::string& cause, TimePoint now) {
  LedgerUpdate update;
  pass_time(now, std::nullopt, update.stats);
  while (!open_.empty()) {
    RequestAccount& request = requests_.at(open_.front()->id);
    blame(request.record, ErrorCause::server, cause);
    for (int index = 0; !request.is_closed(); ++index) {
      const Choice choice = choice_of(request, index);
      if (choice.account.stage == ChoiceStage::finished) continue;
      finish(choice, FinishReason::error, not_before_the_rest(choice.record.timeline, now), update);
    }
  }
  while (!at_intake_.empty()) end_intake(at_intake_.begin()->first);
  bills_.state(update.stats);
  bills_ = {};
  steps_.clear();
  requests_.clear();
  kv_ = {.free = kv_.total()};
  add_gauges(update.stats, now);
  return update;
}

Ledger::Choice Ledger::choice_of(RequestAccount& request, int index) {
  return {request, request.record.choices.at(index), request.choices.at(index)};
}

void Ledger::apply(std::span<const ChoiceEvent> events, TokenTimes& times, LedgerUpdate& update) {
  const ChoiceEvent& event = events.front();
  const Choice choice = choice_of(requests_.at(event.choice.request), event.choice.index);
  TROUPE_CHECK(choice.account.stage != ChoiceStage::finished);
  Timeline& timeline = choice.record.timeline;
  StepStats& stats = update.stats;
  const TimePoint time = not_before_the_rest(timeline, event.time);
  std::visit(
      Overloaded{
          [&](const event::Queued&) {
            timeline.queued = time;
            enter(choice, ChoiceStage::queued, time, stats);
          },
          [&](const event::Scheduled&) {
            if (!timeline.scheduled) timeline.scheduled = time;
            enter(choice, ChoiceStage::running, time, stats);
          },
          [&](const event::Preempted&) { enter(choice, ChoiceStage::preempted, time, stats); },
          [&](const event::Yielded&) { enter(choice, ChoiceStage::yielded, time, stats); },
          [&](const event::Recomputed& work) { timeline.recomputed_tokens += work.num_tokens; },
          [&](const event::Prefilled& prefill) { count_prefill(choice, prefill, stats); },
          [&](const event::Verified&) {
            times.begin_run(count_run(choice.request, events, info_.keeps_draft_checks, stats));
          },
          [&](const event::Sampled& token) {
            note_weights(choice);
            times.add(timeline, time, *choice.request.name);
            count_token(choice, stats);
            if (token.finish_reason) finish(choice, *token.finish_reason, time, update);
          },
          [&](const event::Ended& end) {
            const ErrorCause cause = end.is_stuck ? ErrorCause::constraint : ErrorCause::server;
            if (end.reason == FinishReason::error) blame(choice.request.record, cause, end.error);
            choice.record.is_corrupted = end.is_corrupted;
            finish(choice, end.reason, time, update);
          },
      },
      event.what);
}

void Ledger::count_prefill(const Choice& choice, const event::Prefilled& prefill,
                           StepStats& stats) {
  note_weights(choice);
  choice.account.is_prefilled = true;
  choice.record.cached_tokens = prefill.cached_tokens;
  choice.record.shared_prompt_tokens = prefill.shared_tokens;
  choice.record.stored_tokens = prefill.stored_tokens;
  stats.prefilled_tokens += choice.record.prompt_tokens;
  stats.cached_tokens += prefill.cached_tokens;
  stats.shared_prompt_tokens += prefill.shared_tokens;
}

void Ledger::note_weights(const Choice& choice) const {
  if (std::exchange(choice.account.weights_load, weights_load_) == weights_load_) return;
  choice.record.weights.push_back({weights_->name, choice.record.timeline.output_tokens});
  stamp_fingerprint(choice.request);
}

void Ledger::stamp_fingerprint(RequestAccount& request) const {
  const std::string& base = weights_->fingerprint;
  request.record.system_fingerprint =
      request.adapter ? request.adapter->fingerprint_on(base) : base;
}

void Ledger::count_token(const Choice& choice, StepStats& stats) {
  ++stats.output_tokens;
  bills_.charge_token(choice.request);
  note_output(choice.request, choice.account);
}

void Ledger::enter(const Choice& choice, ChoiceStage stage, TimePoint time, StepStats& stats) {
  Timeline& timeline = choice.record.timeline;
  ChoiceAccount& account = choice.account;
  const ChoiceStage before = account.stage;
  if (before == ChoiceStage::preempted) {
    timeline.stalls.back().end = time;
    stats.samples.preempted_time.push_back(time - timeline.stalls.back().start);
  }
  if (stage == ChoiceStage::preempted) {
    timeline.stalls.push_back({time, time});
    ++timeline.num_preemptions;
    ++stats.num_preemptions;
  }
  if (is_waiting(before) && !is_waiting(stage)) waiting_room_.leave(account.waiting_since);
  if (is_waiting(stage) && !is_waiting(before)) waiting_room_.enter(account.waiting_since = time);
  const int more_running = int{stage == ChoiceStage::running} - int{before == ChoiceStage::running};
  choice.request.num_running += more_running;
  adapters_.change(choice.request.record.adapter, more_running,
                   int{is_waiting(stage)} - int{is_waiting(before)});
  --count_of(before);
  if (stage != ChoiceStage::finished) ++count_of(stage);

  // The record names only those who delayed the choice that finishes last.
  if (stage != ChoiceStage::finished || choice.request.num_open == 1)
    time_books_.add_culprits(choice.request, account, account.culprits);
  time_books_.end_stage(choice.request, account);
  account.stage = stage;
  time_books_.begin_stage(choice.request, account);
}

void Ledger::finish(const Choice& choice, FinishReason reason, TimePoint time,
                    LedgerUpdate& update) {
  RequestAccount& request = choice.request;
  if (request.is_reply_lost) reason = FinishReason::error;
  enter(choice, ChoiceStage::finished, time, update.stats);
  choice.record.finish_reason = reason;
  choice.record.timeline.finished = time;
  generate_until_finished(choice.record.timeline, reason);
  choice.record.breakdown = TimeBooks::breakdown(choice.account, choice.record.timeline);
  choice.account.is_completed = is_completed(reason);
  if (choice.account.is_completed) note_output(request, choice.account);
  if (--request.num_open > 0) return;

  sum_up(request.record, choice.record.index, choice.account.culprits);
  request.record.work = final_work(request, request.record.outcome);
  update.stats.settled_work += request.record.work;
  update.finished.push_back(
      {request.id, std::make_shared<const RequestRecord>(std::move(request.record))});
  open_.erase(request.place);
}

int Ledger::num_waiting() const {
  return count_of(ChoiceStage::accepted) + count_of(ChoiceStage::queued) +
         count_of(ChoiceStage::yielded) + count_of(ChoiceStage::preempted);
}

void Ledger::add_gauges(StepStats& stats, TimePoint now) const {
  stats.engine = engine_;
  stats.time = now;
  stats.gauges = gauges();
}

Gauges Ledger::gauges() const {
  const int num_never_scheduled = count_of(ChoiceStage::accepted) + count_of(ChoiceStage::queued);
  return {.requests_in_flight = static_cast<int>(open_.size() + at_intake_.size()),
          .running = count_of(ChoiceStage::running),
          .waiting = num_choices_at_intake_ + num_waiting(),
          .preempted = count_of(ChoiceStage::preempted),
          .waiting_for_kv = short_of_kv_ ? num_never_scheduled : 0,
          .kv = kv_,
          .waiting_for_intake = num_choices_at_intake_,
          .waiting_since = waiting_room_.oldest(),
          .deferred = std::min(num_deferred_, num_waiting()),
          .sleep_level = sleep_level_};
}

}  // namespace troupe
