#include "core/scheduling/scheduler.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/dead_end.hpp"
#include "core/scheduling/running_choices.hpp"
#include "core/support/check.hpp"

namespace troupe {
namespace {

/// Free blocks keep their memory for a sequence this long and one snapshot, so that a steady load
/// faults in no pages.
constexpr int warm_positions = 512;
/// Intake hears of the pace at least this often.
constexpr int steps_between_news = 8;

SchedulerConfig as_applied(SchedulerConfig config) {
  if (config.reads_prompts_whole) config.enable_prefix_caching = false;
  return config;
}

}  // namespace

Scheduler::Scheduler(const SchedulerConfig& config, const CostModel* first_costs)
    : config_(as_applied(config)),
      layout_(config),
      pool_(config.num_blocks, config_.enable_prefix_caching, config.kv_sample_share) {
  TROUPE_CHECK(config.max_num_seqs > 0 && config.max_num_seqs <= config.max_num_batched_tokens);
  // With a third step, a slot's last drawn token would no longer say which input is meant.
  TROUPE_CHECK(config.max_steps_in_flight == 1 || config.max_steps_in_flight == 2);
  if (first_costs != nullptr) cost_model_ = *first_costs;
  if (config.pacing) pacer_.emplace(*config.pacing);
  if (config.kv_events && config_.enable_prefix_caching) pool_.log_chains_of(config.hash_seed);
}

void Scheduler::add(const AcceptedRequest& request, TimePoint now) {
  RequestState& state = requests_[request.id];
  TROUPE_CHECK(state.choices.empty());
  state.open(request, config_, num_turns_);
  if (config_.max_queue_time) expiries_[num_turns_] = {request.id, now + *config_.max_queue_time};
  num_turns_ += state.choices.size();
  for (const ChoiceState& choice : state.choices) emit(choice, event::Queued{}, now);
  seating_.add(state, request);
  if (!state.is_whole()) return;
  ++num_whole_requests_;
  const int longest = std::ranges::max(state.prompts, {}, &PromptState::size).size();
  if (longest <= config_.max_num_batched_tokens) return;
  end_all(state,
          {FinishReason::error, fmt::format("a prompt of {} tokens must be read in one step, but "
                                            "--max-num-batched-tokens is {}",
                                            longest, config_.max_num_batched_tokens)});
}

void Scheduler::stop(ChoiceId id) {
  const auto found = requests_.find(id.request);
  if (found == requests_.end()) return;
  ChoiceState& choice = found->second.choices.at(id.index);
  if (choice.stage == Stage::ended) return;
  TROUPE_CHECK(choice.is_prefilled);  // So it is in no wave.
  end(choice, FinishReason::stop);
}

void Scheduler::abort(RequestId id) {
  const auto found = requests_.find(id);
  if (found != requests_.end()) end_all(found->second, {FinishReason::abort});
}

std::optional<TimePoint> Scheduler::next_expiry() const {
  if (expiries_.empty()) return std::nullopt;
  return expiries_.begin()->second.time;
}

void Scheduler::expire(TimePoint now) {
  while (!expiries_.empty() && expiries_.begin()->second.time <= now) {
    end_all(requests_.at(expiries_.begin()->second.request),
            {FinishReason::error,
             fmt::format("the request was still queued after {} s (--max-queue-time)",
                         to_seconds(*config_.max_queue_time))});
  }
}

void Scheduler::reset_prefix_cache() {
  // Blocks that are in use stay, but on chains that no later request starts.
  if (pool_.logs_chains_of(config_.hash_seed++)) pool_.log_chains_of(config_.hash_seed);
  pool_.evict_all();
  forgets_outputs_ = true;
}

void Scheduler::forget_kv(TimePoint now) {
  TROUPE_CHECK(in_flight_.empty());
  while (!seating_.running().empty()) preempt(*seating_.running().back(), now);
  while (!seating_.yielded().empty()) preempt(*seating_.yielded().begin()->second, now);
  for (auto& [id, request] : requests_) {
    for (PromptState& prompt : request.prompts) prompt.forget_partial_scores();
  }
  TROUPE_CHECK(pool_.usage().used == 0);
  pool_.evict_all();
  forgets_outputs_ = true;
}

std::optional<StepPlan> Scheduler::plan(TimePoint now) {
  if (is_paused_ || std::ssize(in_flight_) >= config_.max_steps_in_flight) return std::nullopt;

  seating_.release_leavers(now);
  Shares shares = share_budget();
  obstacle_ = has_blocks_for(shares) ? Obstacle::none : Obstacle::kv;
  if (obstacle_ == Obstacle::kv) {
    // A step in flight may free the blocks, and the blocks that it names cannot be taken.
    if (!in_flight_.empty()) return std::nullopt;
    do {
      preempt(seating_.last_in_order(), now);
      shares = share_budget();
    } while (!has_blocks_for(shares));
  }

  StepBuilder step(config_, pool_, seating_.running().size());
  fill(step, std::move(shares), now);
  for (const ChoiceState* choice : seating_.take_first_starts()) note_dequeued(*choice);
  if (step.num_rows() == 0) {
    TROUPE_CHECK(!in_flight_.empty() ||
                 (seating_.num_waiting() == 0 && seating_.running().empty()));
    return std::nullopt;
  }
  kv_meter_.note(in_flight_.emplace_back(step.take_notes()));
  report_.totals.planned.push_back(in_flight_.back().parts);
  StepPlan plan = step.take_plan();
  plan.forgets_outputs = std::exchange(forgets_outputs_, false);
  return plan;
}

/// There are no more slots than tokens in a step, so no decode goes without.
Scheduler::Shares Scheduler::share_budget() {
  std::vector<ChoiceState*> decoding;
  std::vector<ChoiceState*> catching_up;
  for (ChoiceState* choice : seating_.running()) {
    if (choice->num_to_compute() > 0 && !choice->is_leaving)
      (choice->is_catching_up() ? catching_up : decoding).push_back(choice);
  }
  order_prompts(catching_up);
  std::vector<int> needs(catching_up.size());
  std::ranges::transform(catching_up, needs.begin(), &ChoiceState::num_to_compute);

  const int num_decoding = static_cast<int>(decoding.size());
  int num_tokens = config_.max_num_batched_tokens - num_decoding;
  const bool may_cut = num_whole_requests_ == 0;  // Or else a long one might never fit.
  if (pacer_ && may_cut) num_tokens = std::min(num_tokens, pacer_->max_tokens(num_decoding));
  const auto num_choices =
      config_.max_num_seqs - seating_.num_free_slots() + seating_.num_waiting();
  const int threshold = may_cut && num_choices > 1 ? config_.long_prefill_token_threshold : 0;
  return {std::move(decoding), std::move(catching_up),
          PrefillBudget(num_tokens, threshold > 0 ? threshold : num_tokens, std::move(needs))};
}

/// The forecast takes equally urgent prompts to be read in the order in which they started.
void Scheduler::order_prompts(std::vector<ChoiceState*>& catching_up) {
  const auto outranks = [&](const ChoiceState* one, const ChoiceState* other) {
    return seating_.order().outranks(*one, *other);
  };
  if (std::ranges::is_sorted(catching_up, outranks)) return;
  const bool are_equals = std::ranges::all_of(catching_up, [&](const ChoiceState* each) {
    return each->turn.priority == catching_up[0]->turn.priority;
  });
  if (!are_equals || admitter_.has_room_to_delay(*catching_up[0]))
    std::ranges::stable_sort(catching_up, outranks);
}

/// With nothing running, the first to have yielded must be able to go on.
bool Scheduler::has_blocks_for(const Shares& shares) const {
  int num_blocks = 0;
  if (seating_.running().empty() && !seating_.yielded().empty())
    num_blocks = StepBuilder::blocks_needed(*seating_.yielded().begin()->second, 1);
  for (const ChoiceState* choice : shares.decoding)
    num_blocks += StepBuilder::blocks_needed(*choice, 1);
  for (std::size_t i = 0; i < shares.catching_up.size(); ++i)
    num_blocks += StepBuilder::blocks_needed(*shares.catching_up[i], shares.prefill.share(i));
  return num_blocks <= pool_.num_available();
}

/// Prompts that do not end in this step come last, since those that start may take of their tokens.
void Scheduler::fill(StepBuilder& step, Shares shares, TimePoint now) {
  for (ChoiceState* choice : shares.decoding) compute(step, *choice, 1);
  std::vector<std::size_t> unfinished;
  for (std::size_t i = 0; i < shares.catching_up.size(); ++i) {
    ChoiceState& choice = *shares.catching_up[i];
    if (shares.prefill.share(i) == choice.num_to_compute()) {
      compute(step, choice, shares.prefill.share(i));
    } else {
      unfinished.push_back(i);
    }
  }
  const RunningChoices& running = seating_.running();
  if (obstacle_ != Obstacle::kv || running.empty())
    obstacle_ = admitter_.admit({step, shares.prefill, report_.totals, now});
  for (const std::size_t i : unfinished) {
    if (shares.prefill.share(i) > 0) compute(step, *shares.catching_up[i], shares.prefill.share(i));
  }
  int spare_blocks = pool_.num_available() - blocks_claimed(running);
  spare_blocks -= draft_planner_.add_drafts(step, {obstacle_, spare_blocks}, cost_model_.rates());
  // The next step may be planned while snapshots hold their blocks, and may add a row to each.
  step.add_snapshots(spare_blocks - static_cast<int>(running.size()) * layout_.shape().row_width);
}

void Scheduler::compute(StepBuilder& step, ChoiceState& choice, int num_tokens) {
  step.compute(choice, num_tokens);
  if (choice.is_prefilled && !choice.followers.empty()) seating_.fork(choice);
}

void Scheduler::preempt(ChoiceState& leader, TimePoint now) {
  leader.sequence->release(pool_);
  leader.num_computed = 0;
  seating_.preempt(leader, now);
}

void Scheduler::note_dequeued(const ChoiceState& choice) {
  queue_change_.dequeued.push_back(
      {choice.id.request, choice.is_first_sample ? choice.prompt->size() : 0});
  expiries_.erase(choice.turn.number);
}

void Scheduler::apply(const StepResult& result, std::vector<Duration> rank_durations,
                      TimePoint start) {
  TROUPE_CHECK(!in_flight_.empty() && !report_.totals.step);
  const StepNotes notes = std::move(in_flight_.front());
  in_flight_.pop_front();
  report_.totals.step = notes.work;
  report_.totals.step->start = start;
  report_.totals.step->duration = rank_durations.at(0);
  report_.totals.step->rank_durations = std::move(rank_durations);
  cost_model_.note(*notes.parts, report_.totals.step->duration);
  report_.totals.rates = std::make_shared<const CostRates>(cost_model_.rates());
  if (pacer_) pacer_->note(*report_.totals.step);
  pace_meter_.note(*notes.parts, cost_model_.rates(), report_.totals.step->duration);
  seating_.order().charge(notes, cost_model_.rates(), report_.totals.step->duration);
  draft_planner_.note(*report_.totals.step, result);
  ++num_steps_;

  report_.events.reserve(report_.events.size() + notes.entries.size());
  ResultReader reader(result);
  for (const StepEntry& entry : notes.entries) apply_entry(entry, reader.next(entry));
}

void Scheduler::apply_entry(const StepEntry& entry, const EntryResult& result) {
  ChoiceState& choice = *entry.choice;
  for (const Logprobs& score : result.scores) choice.prompt->scores->push_back(score);
  if (result.has_failed_score) fail_scoring(choice);
  const int num_accepted = static_cast<int>(result.accepted.size());
  if (entry.num_drafts > 0) choice.sequence->keep_drafts(pool_, result.accepted);
  if (result.dead_end != nullptr && result.dead_end->kind == DeadEnd::Kind::not_finite)
    choice.sequence->withdraw(pool_);
  choice.sequence->settle(pool_, entry.num_computed + num_accepted);
  --choice.num_steps_in_flight;
  if (choice.stage == Stage::ended) {
    if (result.drawn != nullptr) report_.totals.discarded_tokens += 1 + num_accepted;
    retire_if_done(choice);
    return;
  }
  if (entry.num_recomputed > 0) emit(choice, event::Recomputed{entry.num_recomputed});
  if (entry.ends_prefill) report_prefill(choice, result.pooled);
  if (entry.num_drafts > 0) report_drafts(choice, entry.num_drafts, result.accepted);
  if (result.dead_end != nullptr) {
    report_end(choice, ending_at(*result.dead_end));
  } else if (result.drawn != nullptr) {
    accept_token(choice, *result.drawn);
  } else if (entry.ends_prefill) {  // It asked for no tokens.
    report_end(choice, {entry.reads_out ? FinishReason::stop : FinishReason::length});
  }
}

/// None of them ends the choice: a run stops at an end token, and has no room past `max_tokens`.
void Scheduler::report_drafts(ChoiceState& choice, int num_drafts,
                              std::span<const DrawnToken> accepted) {
  choice.max_computed = choice.num_computed += static_cast<int>(accepted.size());
  emit(choice, event::Verified{num_drafts, static_cast<int>(accepted.size())});
  for (const DrawnToken& each : accepted) emit(choice, event::Sampled{each.token, each.logprobs});
}

/// A prompt is scored once for all its choices, so they all fail, those still waiting too.
void Scheduler::fail_scoring(const ChoiceState& scorer) {
  for (ChoiceState& choice : scorer.request->choices) {
    if (choice.prompt != scorer.prompt) continue;
    if (choice.sequence) choice.sequence->withdraw(pool_);
    if (choice.stage != Stage::ended) report_end(choice, ending_at({DeadEnd::Kind::not_finite}));
  }
}

void Scheduler::report_prefill(const ChoiceState& choice,
                               const std::shared_ptr<const Pooled>& pooled) {
  const int num_reused = choice.prompt->size() - choice.num_prompt_computed;
  // A preempted prompt may have stored a block twice.
  const int num_stored = std::min(choice.sequence->num_stored(), choice.num_prompt_computed);
  const bool has_stored = choice.is_first_sample && config_.enable_prefix_caching;
  if (choice.is_first_sample) {
    queue_change_.read.push_back(
        {choice.id.request, choice.prompt->size(), choice.num_prompt_computed});
  }
  emit(choice, event::Prefilled{.cached_tokens = choice.is_first_sample ? num_reused : 0,
                                .shared_tokens = choice.is_first_sample ? 0 : num_reused,
                                .prompt_logprobs = choice.prompt->scores,
                                .stored_tokens = has_stored ? num_stored : 0,
                                .pooled = pooled});
}

void Scheduler::accept_token(ChoiceState& choice, const DrawnToken& drawn) {
  choice.sequence->append(drawn.token);
  --choice.num_pending;
  const SamplingRules& rules = choice.prompt->rules();
  std::optional<FinishReason> reason;
  if (choice.num_confirmed_outputs() == choice.prompt->max_tokens()) reason = FinishReason::length;
  if (std::ranges::binary_search(rules.end_tokens, drawn.token)) reason = FinishReason::stop;
  emit(choice, event::Sampled{drawn.token, drawn.logprobs, reason});
  if (reason) end(choice, *reason);
}

void Scheduler::end_all(RequestState& request, const event::Ended& ended) {
  for (ChoiceState& choice : request.choices) {
    if (choice.stage != Stage::ended) report_end(choice, ended);
  }
}

void Scheduler::report_end(ChoiceState& choice, const event::Ended& ended) {
  emit(choice, ended);
  end(choice, ended.reason);
}

void Scheduler::end(ChoiceState& choice, FinishReason reason) {
  admitter_.note_end(choice, reason);
  seating_.remove(choice);
  if (!choice.was_scheduled) note_dequeued(choice);
  queue_change_.ended.push_back({choice.id.request,
                                 choice.is_prefilled ? choice.num_confirmed_outputs() : 0,
                                 reason == FinishReason::stop});
  choice.stage = Stage::ended;
  retire_if_done(choice);
}

/// An ended choice keeps its blocks for as long as a step in flight names them.
void Scheduler::retire_if_done(ChoiceState& choice) {
  if (choice.num_steps_in_flight > 0) return;
  if (choice.sequence) choice.sequence->release(pool_);
  choice.sequence.reset();
  if (--choice.request->num_live > 0) return;
  seating_.retire(*choice.request);
  if (choice.request->is_whole()) --num_whole_requests_;
  done_.push_back(choice.id.request);
}

StepReport Scheduler::take_report(TimePoint now) {
  report_.totals.time = now;
  report_.totals.kv_shares = kv_meter_.take_changes(pool_);
  report_.totals.evicted = pool_.take_evicted(now);
  report_.totals.retired = std::exchange(done_, {});
  for (const RequestId id : report_.totals.retired) {
    for (const PromptState& prompt : requests_.at(id).prompts) pool_.drop_kept(prompt.origin.root);
    requests_.erase(id);
  }
  report_.totals.kv = pool_.usage();
  report_.totals.short_of_kv = obstacle_ == Obstacle::kv;
  report_.totals.short_of_slots = obstacle_ == Obstacle::slots;
  report_.totals.num_deferred = seating_.num_deferred();
  // The audit: with no request left, every block and slot is back.
  TROUPE_CHECK(report_.totals.kv.total() == config_.num_blocks);
  TROUPE_CHECK(!requests_.empty() ||
               (report_.totals.kv.used == 0 && seating_.num_free_slots() == config_.max_num_seqs));
  return std::exchange(report_, {});
}

std::optional<QueueChange> Scheduler::take_queue_change(TimePoint now) {
  QueueChange& news = queue_change_;
  const bool is_short_of_kv = obstacle_ == Obstacle::kv;
  if (news.dequeued.empty() && news.read.empty() && news.ended.empty() &&
      news.is_short_of_kv == is_short_of_kv && num_steps_ < news.num_steps + steps_between_news)
    return std::nullopt;
  const bool is_full = is_short_of_kv || obstacle_ == Obstacle::slots;
  news.is_short_of_kv = is_short_of_kv;
  news.room = config_.max_num_seqs - (is_full ? seating_.num_free_slots() : 0);
  news.pace = pace_meter_.pace();
  news.num_steps = num_steps_;
  news.time = now;
  return std::exchange(news, {.is_short_of_kv = is_short_of_kv, .num_steps = num_steps_});
}

std::vector<BlockId> Scheduler::take_surplus_blocks(bool keeps_warm) {
  if (!keeps_warm) return pool_.take_surplus(0);
  const TableShape& shape = layout_.shape();
  return pool_.take_surplus(shape.size(warm_positions / config_.block_size) + shape.state_width);
}

}  // namespace troupe
