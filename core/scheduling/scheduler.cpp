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
/// The most requests that a step looks past.
constexpr int max_passed_requests = 64;

}  // namespace

Scheduler::Scheduler(const SchedulerConfig& config, const CostModel* first_costs)
    : config_(config),
      layout_(config),
      pool_(config.num_blocks, config.enable_prefix_caching, config.kv_sample_share) {
  TROUPE_CHECK(config.max_num_seqs > 0 && config.max_num_seqs <= config.max_num_batched_tokens);
  // With a third step, a slot's last drawn token would no longer say which input is meant.
  TROUPE_CHECK(config.max_steps_in_flight == 1 || config.max_steps_in_flight == 2);
  for (int slot = config.max_num_seqs - 1; slot >= 0; --slot) free_slots_.push_back(Slot{slot});
  if (config.admission == AdmissionPolicy::forecast) forecast_.emplace(config, layout_);
  if (first_costs != nullptr) cost_model_ = *first_costs;
  if (config.pacing) pacer_.emplace(*config.pacing);
}

void Scheduler::add(const AcceptedRequest& request, TimePoint now) {
  RequestState& state = requests_[request.id];
  TROUPE_CHECK(state.choices.empty());
  const BlockHash shared_root = root_hash(request.prefix_key(), config_.hash_seed);
  for (const AcceptedPrompt& accepted : request.prompts) {
    PromptState& prompt =
        state.prompts.emplace_back(PromptState{accepted, shared_root, request.n > 1});
    if (!config_.enable_prefix_caching) {
      // A chain of its own: a later wave still finds the blocks of its running siblings.
      prompt.root = {static_cast<std::uint64_t>(request.id), state.prompts.size()};
    }
    prompt.may_end_early =
        !accepted.rules->end_tokens.empty() || !request.stop.empty() || accepted.rules->grammar;
    if (accepted.rules->prompt_logprobs) prompt.scores = std::make_shared<std::vector<Logprobs>>();
  }
  if (config_.max_queue_time) expiries_[num_turns_] = {request.id, now + *config_.max_queue_time};
  state.num_live = request.num_choices();
  state.choices.resize(request.num_choices());
  for (int index = 0; ChoiceState & choice : state.choices) {
    choice.id = {request.id, index};
    choice.turn = {request.priority, num_turns_++};
    choice.prompt = &state.prompts[index / request.n];
    choice.is_first_sample = index % request.n == 0;
    choice.seed = request.seed + index++;
    waiting_.emplace_hint(waiting_.end(), choice.turn, &choice);
    emit(choice, event::Queued{}, now);
  }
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
  ++config_.hash_seed;  // Blocks that are in use stay, but on chains that no later request starts.
  pool_.evict_all();
}

std::optional<StepPlan> Scheduler::plan(TimePoint now) {
  if (std::ssize(in_flight_) >= config_.max_steps_in_flight) return std::nullopt;

  Shares shares = share_budget();
  short_of_kv_ = !has_blocks_for(shares);
  // A step in flight may free the blocks, and the blocks that it names cannot be taken.
  if (short_of_kv_ && !in_flight_.empty()) return std::nullopt;
  while (!has_blocks_for(shares)) {
    preempt_last_in_turn(now);
    shares = share_budget();
  }

  StepBuilder step(pool_, running_.size());
  fill(step, std::move(shares), now);
  if (step.num_rows() == 0) {
    TROUPE_CHECK(!in_flight_.empty() || (waiting_.empty() && running_.empty()));
    return std::nullopt;
  }
  kv_meter_.note(in_flight_.emplace_back(step.take_notes()));
  report_.totals.planned.push_back(in_flight_.back().parts);
  return step.take_plan();
}

/// There are no more slots than tokens in a step, so no decode goes without.
Scheduler::Shares Scheduler::share_budget() const {
  std::vector<ChoiceState*> decoding;
  std::vector<ChoiceState*> catching_up;
  for (ChoiceState* choice : running_) {
    if (choice->num_to_compute() > 0)
      (choice->is_catching_up() ? catching_up : decoding).push_back(choice);
  }
  std::ranges::stable_sort(catching_up, {}, [](const auto* each) { return each->turn.priority; });
  std::vector<int> needs(catching_up.size());
  std::ranges::transform(catching_up, needs.begin(), &ChoiceState::num_to_compute);

  const int num_decoding = static_cast<int>(decoding.size());
  int num_tokens = config_.max_num_batched_tokens - num_decoding;
  if (pacer_) num_tokens = std::min(num_tokens, pacer_->max_tokens(num_decoding));
  const auto num_choices = config_.max_num_seqs - std::ssize(free_slots_) + std::ssize(waiting_);
  const int threshold = num_choices > 1 ? config_.long_prefill_token_threshold : 0;
  return {std::move(decoding), std::move(catching_up),
          PrefillBudget(num_tokens, threshold > 0 ? threshold : num_tokens, std::move(needs))};
}

bool Scheduler::has_blocks_for(const Shares& shares) const {
  int num_blocks = 0;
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
  if (!short_of_kv_ || running_.empty()) admit_waiting(step, shares.prefill, now);
  for (const std::size_t i : unfinished) {
    if (shares.prefill.share(i) > 0) compute(step, *shares.catching_up[i], shares.prefill.share(i));
  }
  // The next step may be planned while snapshots hold their blocks, and may add a row to each.
  const int next_rows = static_cast<int>(running_.size()) * layout_.shape().row_width;
  step.add_snapshots(pool_.num_available() - blocks_claimed(running_) - next_rows);
}

/// Only a request that waits for another prompt is overtaken, and a slot is kept for it. So however
/// much the first in turn needs, room comes as the others end.
void Scheduler::admit_waiting(StepBuilder& step, PrefillBudget& budget, TimePoint now) {
  int num_passed = 0;
  for (auto next = waiting_.begin(); next != waiting_.end() && budget.has_room();) {
    const int num_slots = static_cast<int>(free_slots_.size()) - num_passed;
    if (num_slots == 0 || num_passed > max_passed_requests) return;
    ChoiceState& leader = *next->second;
    const Admitted admitted = admit_wave(step, leader, num_slots, budget, now);
    short_of_kv_ = admitted == Admitted::short_of_kv;
    if (short_of_kv_ || admitted == Admitted::short_of_tokens) return;
    const bool is_passed = admitted == Admitted::awaits_another;
    num_passed += is_passed ? 1 : 0;
    next = waiting_.upper_bound(is_passed ? requests_.at(leader.id.request).choices.back().turn
                                          : leader.turn);
  }
}

/// Admits a waiting choice, if all its tokens fit now and the forecast allows, with the siblings
/// that fit too. Says why it, or a sibling that the forecast held back, has to wait.
Scheduler::Admitted Scheduler::admit_wave(StepBuilder& step, ChoiceState& leader, int num_slots,
                                          PrefillBudget& budget, TimePoint now) {
  const Prefix prefix = find_prefix(leader);
  if (awaits_another(leader, prefix.num_positions, running_)) return Admitted::awaits_another;
  const int num_missing = leader.length() - prefix.num_positions;
  const int num_tokens = budget.offer(num_missing);
  if (num_tokens == 0) return Admitted::short_of_tokens;

  const int spare_blocks = pool_.num_available() - blocks_claimed(running_) +
                           pool_.count_owned(prefix.table) -
                           layout_.peak({prefix.num_positions, leader.length(), leader.length()});
  if (spare_blocks < 0) return Admitted::short_of_kv;

  // A sibling that draws more than one token needs a state and a row of its own at once.
  const int max_forks = leader.forks_compute() ? spare_blocks / layout_.shape().size(1) : num_slots;
  std::vector<ChoiceState*> followers = find_followers(leader, std::min(num_slots - 1, max_forks));
  Wave wave = leader.as_wave();
  wave.num_choices += static_cast<int>(followers.size());
  wave.num_computed = prefix.num_positions;
  wave.table = prefix.table;
  const int num_admitted = num_admissible(wave, num_missing - num_tokens);
  if (num_admitted == 0) return Admitted::short_of_kv;

  leader.followers.assign(followers.begin(), followers.begin() + (num_admitted - 1));
  budget.start(num_missing);
  step.adopt(leader, prefix, spare_blocks - leader.blocks_to_fork());
  start_wave(step, leader, now);
  compute(step, leader, num_tokens);
  return num_admitted == wave.num_choices ? Admitted::all : Admitted::short_of_kv;
}

Prefix Scheduler::find_prefix(ChoiceState& choice) {
  const PromptState& prompt = *choice.prompt;
  if (!choice.sequence)
    choice.sequence.emplace(layout_, *prompt.accepted.tokens, prompt.root, prompt.has_siblings);
  return choice.sequence->find_prefix(pool_, choice.max_cached_positions());
}

/// The siblings next in turn.
std::vector<ChoiceState*> Scheduler::find_followers(const ChoiceState& leader,
                                                    int max_count) const {
  std::vector<ChoiceState*> followers;
  if (leader.is_prefilled) return followers;
  for (auto next = waiting_.upper_bound(leader.turn); std::ssize(followers) < max_count; ++next) {
    if (next == waiting_.end() || next->second->prompt != leader.prompt) break;
    followers.push_back(next->second);
  }
  return followers;
}

int Scheduler::num_admissible(Wave wave, int num_tokens_left) {
  if (!forecast_) return wave.num_choices;
  if (waiting_.rbegin()->first.priority == wave.priority)
    wave.num_behind = std::ssize(waiting_) - 1;
  ReadingOrder order(least_first_share(config_));
  const std::vector<Wave> running = waves_of(running_, order);
  wave.max_delay = order.add(num_tokens_left);
  return forecast_->num_admissible(wave, running);
}

void Scheduler::start_wave(StepBuilder& step, ChoiceState& leader, TimePoint now) {
  if (leader.is_first_sample && !leader.was_scheduled && config_.enable_prefix_caching &&
      !leader.prompt->scores) {
    report_.totals.prefix_query_tokens += leader.prompt->size();
    report_.totals.prefix_hit_tokens += leader.num_computed;
  }
  leader.stage = Stage::running;
  leader.place = running_.insert(running_.end(), &leader);
  seat(step, leader, now);
  for (ChoiceState* follower : leader.followers) {
    follower->stage = Stage::following;
    seat(step, *follower, now);
  }
}

void Scheduler::seat(StepBuilder& step, ChoiceState& choice, TimePoint now) {
  choice.slot = free_slots_.back();
  free_slots_.pop_back();
  waiting_.erase(choice.turn);
  if (!std::exchange(choice.was_scheduled, true)) note_dequeued(choice);
  step.seat(choice);
  emit(choice, event::Scheduled{}, now);
}

void Scheduler::compute(StepBuilder& step, ChoiceState& choice, int num_tokens) {
  step.compute(choice, num_tokens);
  if (!choice.is_prefilled) return;
  const auto after = std::next(choice.place);
  for (ChoiceState* follower : std::exchange(choice.followers, {})) {
    follower->stage = Stage::running;
    follower->place = running_.insert(after, follower);
  }
}

/// A wave that has not forked goes back as its single choices, and forms again on admission.
void Scheduler::preempt_last_in_turn(TimePoint now) {
  ChoiceState& leader = **std::ranges::max_element(running_, {}, &ChoiceState::turn);
  running_.erase(leader.place);
  leader.sequence->release(pool_);
  leader.num_computed = 0;
  std::vector<ChoiceState*> wave = std::exchange(leader.followers, {});
  wave.insert(wave.begin(), &leader);
  for (ChoiceState* choice : wave) {
    choice->stage = Stage::waiting;
    waiting_.emplace(choice->turn, choice);
    free_slots_.push_back(choice->slot);
    emit(*choice, event::Preempted{}, now);
  }
}

void Scheduler::note_dequeued(const ChoiceState& choice) {
  ++queue_change_.num_dequeued;
  if (choice.is_first_sample) queue_change_.num_dequeued_tokens += choice.prompt->size();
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

  report_.events.reserve(report_.events.size() + notes.entries.size());
  std::size_t next_draw = 0;
  int next_score = 0;
  for (const StepEntry& entry : notes.entries) {
    bool has_failed = false;
    for (int i = 0; i < entry.num_scores; ++i, ++next_score) {
      entry.choice->prompt->scores->push_back(result.scored.at(next_score));
      has_failed = has_failed || std::ranges::binary_search(result.failed_scores, next_score);
    }
    if (has_failed) fail_scoring(*entry.choice);
    apply_entry(entry, entry.draws ? &result.drawn.at(next_draw++) : nullptr);
  }
}

void Scheduler::apply_entry(const StepEntry& entry, const DrawnToken* drawn) {
  ChoiceState& choice = *entry.choice;
  const DeadEnd* dead_end = drawn != nullptr && drawn->dead_end ? &*drawn->dead_end : nullptr;
  if (dead_end != nullptr && dead_end->kind == DeadEnd::Kind::not_finite)
    choice.sequence->withdraw(pool_);
  choice.sequence->settle(pool_, entry.num_computed);
  --choice.num_steps_in_flight;
  if (choice.stage == Stage::ended) {
    if (drawn != nullptr) ++report_.totals.discarded_tokens;
    retire_if_done(choice);
    return;
  }
  if (entry.num_recomputed > 0) emit(choice, event::Recomputed{entry.num_recomputed});
  if (entry.ends_prefill) report_prefill(choice);
  if (dead_end != nullptr) {
    report_end(choice, ending_at(*dead_end));
  } else if (drawn != nullptr) {
    accept_token(choice, *drawn);
  } else if (entry.ends_prefill) {  // It asked for no tokens.
    report_end(choice, {FinishReason::length});
  }
}

/// A prompt is scored once for all its choices, so they all fail, those still waiting too.
void Scheduler::fail_scoring(const ChoiceState& scorer) {
  for (ChoiceState& choice : requests_.at(scorer.id.request).choices) {
    if (choice.prompt != scorer.prompt) continue;
    if (choice.sequence) choice.sequence->withdraw(pool_);
    if (choice.stage != Stage::ended) report_end(choice, ending_at({DeadEnd::Kind::not_finite}));
  }
}

void Scheduler::report_prefill(const ChoiceState& choice) {
  const int num_reused = choice.prompt->size() - choice.num_prompt_computed;
  emit(choice, event::Prefilled{.cached_tokens = choice.is_first_sample ? num_reused : 0,
                                .shared_tokens = choice.is_first_sample ? 0 : num_reused,
                                .prompt_logprobs = choice.prompt->scores});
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
  if (forecast_ && choice.is_prefilled)
    forecast_->note_end(choice.as_wave(), reason == FinishReason::stop);
  if (choice.stage == Stage::running) running_.erase(choice.place);
  if (choice.stage == Stage::waiting) {
    waiting_.erase(choice.turn);
  } else {
    free_slots_.push_back(choice.slot);
  }
  if (!choice.was_scheduled) note_dequeued(choice);
  ++queue_change_.num_ended;
  choice.stage = Stage::ended;
  retire_if_done(choice);
}

/// An ended choice keeps its blocks for as long as a step in flight names them.
void Scheduler::retire_if_done(ChoiceState& choice) {
  if (choice.num_steps_in_flight > 0) return;
  if (choice.sequence) choice.sequence->release(pool_);
  choice.sequence.reset();
  if (--requests_.at(choice.id.request).num_live == 0) done_.push_back(choice.id.request);
}

StepReport Scheduler::take_report(TimePoint now) {
  report_.totals.time = now;
  report_.totals.kv_shares = kv_meter_.take_changes(pool_);
  report_.totals.evicted = pool_.take_evicted(now);
  report_.totals.retired = std::exchange(done_, {});
  for (const RequestId id : report_.totals.retired) {
    for (const PromptState& prompt : requests_.at(id).prompts) pool_.drop_kept(prompt.root);
    requests_.erase(id);
  }
  report_.totals.kv = pool_.usage();
  report_.totals.short_of_kv = short_of_kv_;
  // The audit: with no request left, every block and slot is back.
  TROUPE_CHECK(report_.totals.kv.total() == config_.num_blocks);
  TROUPE_CHECK(!requests_.empty() ||
               (report_.totals.kv.used == 0 && std::ssize(free_slots_) == config_.max_num_seqs));
  return std::exchange(report_, {});
}

std::optional<QueueChange> Scheduler::take_queue_change() {
  const bool was_short_of_kv = std::exchange(queue_change_.is_short_of_kv, short_of_kv_);
  if (queue_change_.num_dequeued + queue_change_.num_ended == 0 && was_short_of_kv == short_of_kv_)
    return std::nullopt;
  return std::exchange(queue_change_, {.is_short_of_kv = short_of_kv_});
}

std::vector<BlockId> Scheduler::take_surplus_blocks() {
  const TableShape& shape = layout_.shape();
  return pool_.take_surplus(shape.size(warm_positions / config_.block_size) + shape.state_width);
}

}  // namespace troupe
