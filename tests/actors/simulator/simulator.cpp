#include "tests/actors/simulator/simulator.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <map>
#include <set>

#include "actors/pipeline.hpp"
#include "tests/actors/expect.hpp"
#include "tests/actors/simulator/faulty_loggers.hpp"
#include "tests/actors/simulator/kv_subscriber.hpp"
#include "tests/actors/simulator/oracle.hpp"
#include "tests/actors/simulator/workload.hpp"

namespace troupe::test {
namespace {

constexpr int max_turns = 100'000;  // Ten times what any workload needs.
/// One that has not been served beside so many of a flood is starving.
constexpr std::size_t max_flood_requests = 300;
constexpr Duration probe_interval = 10s;

Hazard abort_stage(const Timeline& timeline) {
  if (!timeline.scheduled) return Hazard::abort_waiting;
  if (!timeline.stalls.empty() && timeline.stalls.back().end == timeline.finished)
    return Hazard::abort_preempted;
  return timeline.first_token ? Hazard::abort_in_decode : Hazard::abort_in_prefill;
}

void count_hazards(const Client& client, const RigOptions& options, HazardCounts& hazards) {
  const DraftCounts& drafts = client.record->drafts;
  const std::int64_t num_rejected = drafts.num_drafted - drafts.num_accepted();
  hazards.add(Hazard::accepted_draft, drafts.num_accepted());
  hazards.add(options.layers.state_heads > 0 ? Hazard::state_rolled_back : Hazard::rejected_draft,
              num_rejected);
  hazards.add(Hazard::preemption, client.record->timeline.num_preemptions);
  hazards.add(Hazard::prefix_hit, client.record->cached_tokens > 0);
  hazards.add(Hazard::fork, client.record->shared_prompt_tokens > 0);
  for (const ChoiceRecord& choice : client.record->choices) {
    const Client::Choice& seen = client.choices[choice.index];
    if (choice.finish_reason == FinishReason::abort) hazards.add(abort_stage(choice.timeline));
    const Duration waited =
        choice.breakdown[TimeCause::waiting_for_slot] + choice.breakdown[TimeCause::waiting_for_kv];
    hazards.add(Hazard::yielding,
                choice.timeline.scheduled && waited > *choice.timeline.queue_time());
    hazards.add(Hazard::stop_string, std::holds_alternative<std::string>(seen.stop_reason));
    hazards.add(Hazard::pooled_prompt, seen.pooled != nullptr);
    hazards.add(Hazard::dead_end, !seen.pooled && choice.finish_reason == FinishReason::stop &&
                                      seen.pieces.size() > seen.tokens.size());
  }
}

void count_hazards(const CacheCounts& counts, HazardCounts& hazards) {
  hazards.add(Hazard::window_release, counts.slid_segments);
  hazards.add(Hazard::snapshot_hit, counts.restores);
  hazards.add(Hazard::state_fork, counts.state_forks);
  hazards.add(Hazard::skipped_snapshot, counts.skipped_snapshots);
}

/// Time is counted in turns. In each, one actor handles one message.
class Simulation {
 public:
  Simulation(std::uint64_t seed, Tracing tracing, SeedResult& result)
      : dice_(seed), tracing_(tracing), result_(result) {}

  void run() {
    if (tracing_ == Tracing::on) note("{}", describe(options_));
    if (dice_.one_in(8)) loggers_.emplace(options_.loggers, dice_.between(1, 5));
    // So that the supervisor's probes fall among the work.
    if (dice_.one_in(4)) rig_.advance_clock(probe_interval - dice_.between(0, 20) * 1ms);
    const int last_arrival = plan_requests();
    plan_faults(last_arrival + 100);
    run_events();
    check_queue_is_empty();
    check_ending();
  }

 private:
  struct Hold {
    int actor;
    bool is_stall;
    std::size_t first_step;
  };

  enum class Pause : std::uint8_t { none, ordered, complete };

  // The plan.

  int plan_requests() {
    const int max_gap = dice_.pick({0, 10, 40, 150});
    const int abort_odds = dice_.pick({2, 3, 1000});
    int turn = 0;
    for (std::size_t index = 0; index < workload_.requests.size(); ++index) {
      turn += dice_.between(0, max_gap);
      events_.emplace(turn, [this] { submit_next_planned(); });
      while (dice_.one_in(abort_odds)) {
        events_.emplace(turn + dice_.between(0, dice_.pick({2, 40, 200, 400, 800})),
                        [this, index] { abort(planned_[index]); });
      }
    }
    return turn;
  }

  void plan_faults(int last_turn) {
    const auto maybe = [&](int odds, void (Simulation::*fault)()) {
      if (!dice_.one_in(odds)) return;
      events_.emplace(dice_.between(0, last_turn), [this, fault] { (this->*fault)(); });
    };
    maybe(2, &Simulation::slow_an_actor);
    maybe(3, &Simulation::slow_an_actor);
    maybe(4, &Simulation::reset_prefix_cache);
    maybe(1, &Simulation::scrape);
    maybe(1, &Simulation::scrape);
    maybe(1, &Simulation::check_queue_bound);
    maybe(12, &Simulation::drain);
    maybe(16, &Simulation::halt);
    maybe(16, &Simulation::fail_a_device);
    maybe(12, &Simulation::kill_an_actor);
    maybe(12, &Simulation::stall_an_actor);
    maybe(6, &Simulation::suspend);
    maybe(4, &Simulation::pause);
    maybe(24, &Simulation::abort_all);
  }

  // The turns.

  void run_events() {
    while (true) {
      while (!events_.empty() && events_.begin()->first <= turn_)
        events_.extract(events_.begin()).mapped()();
      keep_flooding();
      if (take_turn()) continue;
      if (hold_) {
        if (hold_->is_stall) wait_out_stall();
        release();
        continue;
      }
      // No actor has a message, so a request without an answer would wait for ever.
      if (pause_ != Pause::complete) EXPECT_EQUAL(num_unanswered(clients_.size()), 0);
      if (events_.empty()) return;
      turn_ = events_.begin()->first;
    }
  }

  /// Each actor has a speed, which changes now and then, so mailboxes fill and empty in bursts.
  bool take_turn() {
    const std::vector<int>& ready = rig_.ready_actors();
    if (ready.empty()) return false;
    TROUPE_CHECK(++turn_ < max_turns);
    if (speeds_.empty() || dice_.one_in(200)) {
      speeds_.resize(rig_.num_actors());
      for (int& speed : speeds_) speed = dice_.pick({1, 5, 25});
    }
    int total = 0;
    for (const int actor : ready) total += speeds_[actor];
    auto chosen = ready.begin();
    for (int left = dice_.between(1, total); left > speeds_[*chosen]; ++chosen)
      left -= speeds_[*chosen];
    note("{} {} runs", name_of(rig_.role_of(*chosen)), *chosen);
    rig_.run_actor(*chosen);
    rig_.advance_clock(1us);  // So that no two turns have one time.
    return true;
  }

  /// A check that an actor calls back for runs as an event, since an exception would kill the
  /// actor.
  void next(std::function<void()> check) { events_.emplace(turn_, std::move(check)); }

  // The clients.

  void submit(const Request& request) {
    if (tracing_ == Tracing::on) note("request {}: {}", clients_.size(), describe(request));
    std::vector<std::size_t>& beside = contemporaries_.emplace_back();
    for (std::size_t other = 0; other < clients_.size(); ++other) {
      if (clients_[other]->is_answered()) continue;
      beside.push_back(other);
      contemporaries_[other].push_back(clients_.size());
    }
    sent_.push_back(request);
    clients_.push_back(&rig_.submit(request));
  }

  void submit_next_planned() {
    const Request& request = workload_.requests[planned_.size()];
    result_.hazards.add(Hazard::flood, is_flooding_);
    planned_.push_back(clients_.size());
    submit(request);
  }

  /// It keeps more in flight than there are slots, and ends with the first refusal or fault.
  void keep_flooding() {
    if (!is_flooding_ || hold_) return;
    const auto is_unanswered = [&](std::size_t index) { return !clients_[index]->is_answered(); };
    const auto is_refused = [](const Client* client) { return client->error.has_value(); };
    is_flooding_ = (planned_.size() < workload_.requests.size() ||
                    std::ranges::any_of(planned_, is_unanswered)) &&
                   std::ranges::none_of(clients_, is_refused) && causes_.empty();
    const int most_in_flight = options_.num_replicas * (options_.max_num_seqs + 2);
    if (!is_flooding_ || num_unanswered(clients_.size()) >= most_in_flight) return;
    TROUPE_CHECK(clients_.size() < max_flood_requests);
    Request request = *workload_.flood;
    // If they all ended together, their adapter would lose its seat by itself.
    if (request.adapter)
      *request.max_tokens -= static_cast<int>(clients_.size() % 3) * *request.max_tokens / 4;
    submit(request);
  }

  void abort(std::size_t index) {
    note("abort request {}", index);
    const Client& client = *clients_[index];
    const bool is_at_intake = client.choices.empty() && !options_.max_queue_time;
    aborted_.emplace(index, is_at_intake);
    rig_.cancel(client);
    if (hold_ || !dice_.one_in(4)) return;
    rig_.settle();  // An abort waits for no step.
    TROUPE_CHECK(client.is_answered());
  }

  void reset_prefix_cache() {
    note("reset the prefix cache");
    rig_.reset_prefix_cache();
  }

  /// It ends some turns after it is complete, perhaps on new devices with nothing in their caches.
  void pause() {
    const std::array modes{PauseMode::keep, PauseMode::keep, PauseMode::wait, PauseMode::abort};
    const PauseOrder order{.mode = modes[dice_.between(0, 3)],
                           .refuses_requests = dice_.one_in(4),
                           .forgets_kv = dice_.one_in(2),
                           .sleep_level = dice_.one_in(3) ? std::optional(1) : std::nullopt};
    note("pause in mode {}, forgetting KV: {}", static_cast<int>(order.mode), order.forgets_kv);
    pause_ = Pause::ordered;
    has_forgotten_kv_ = order.forgets_kv;
    if (order.mode == PauseMode::abort) num_before_abort_all_ = clients_.size();
    if (order.refuses_requests) refused_by_pause_ = {clients_.size(), SIZE_MAX};
    // Under `wait`, one that is still being prepared is held like those that come later.
    std::vector<const Client*> to_end;
    std::ranges::copy_if(clients_, std::back_inserter(to_end), [&](const Client* each) {
      return order.mode != PauseMode::keep && !each->choices.empty();
    });
    rig_.pipeline().pause(order, [this, to_end] {
      pause_ = Pause::complete;
      result_.hazards.add(Hazard::pause, num_unanswered(clients_.size()) > 0);
      events_.emplace(
          turn_ + dice_.between(0, 100),
          [this, to_end, num_steps = rig_.step_sizes().size()] { resume(to_end, num_steps); });
    });
  }

  void resume(const std::vector<const Client*>& to_end, std::size_t num_steps) {
    note("resume");
    pause_ = Pause::none;
    refused_by_pause_.second = clients_.size();
    if (!causes_.empty()) return rig_.pipeline().resume();
    EXPECT_EQUAL(rig_.step_sizes().size(), num_steps);
    TROUPE_CHECK(std::ranges::all_of(to_end, &Client::is_answered));
    if (has_forgotten_kv_) {
      result_.hazards.add(Hazard::new_runners, num_unanswered(clients_.size()) > 0);
      rig_.pipeline().replace_runners(rig_.fresh_ranks());
    }
    rig_.pipeline().resume();
  }

  void abort_all() {
    note("abort all");
    num_before_abort_all_ = clients_.size();
    rig_.pipeline().abort_requests({}, [](int) {});
  }

  void scrape() {
    note("scrape");
    const auto num_records = std::ranges::count_if(
        clients_, [](const Client* each) { return each->record.has_value(); });
    rig_.scrape([this, num_records](MetricsSnapshot taken) {
      next([this, num_records, snapshot = std::move(taken)] {
        check_gauges(snapshot, options_);
        TROUPE_CHECK(snapshot.total("troupe_requests_total").value >= num_records);
        // An abort at a random turn seldom finds a choice preempted.
        if (snapshot.total("vllm:num_requests_preempted").value > 0)
          abort(dice_.between(0, static_cast<int>(clients_.size()) - 1));
      });
    });
  }

  // The faults.

  /// A reader that is slow keeps the detokenizer in its callback.
  void slow_an_actor() {
    if (hold_) return;
    const int actor =
        dice_.one_in(2) ? rig_.find(Role::detokenizer) : dice_.between(0, rig_.num_actors() - 1);
    hold(dice_.one_in(3) ? rig_.find(Role::metrics) : actor, false);
    events_.emplace(turn_ + dice_.between(1, 400), [this] {
      if (!hold_ || hold_->is_stall) return;
      if (rig_.role_of(hold_->actor) == Role::preparer) check_all_are_in_flight();
      release();
    });
  }

  void stall_an_actor() {
    if (hold_) release();
    const int actor = dice_.between(0, rig_.num_actors() - 2);  // Nobody watches the supervisor.
    const Role role = rig_.role_of(actor);
    if (role == Role::worker) {
      causes_.emplace("a step took longer than", Hazard::worker_stall);
    } else {
      causes_.emplace(fmt::format("the {} has stalled", name_of(role)), Hazard::actor_stall);
    }
    hold(actor, true);
  }

  void hold(int actor, bool is_stall) {
    note("{} {} {}", name_of(rig_.role_of(actor)), actor, is_stall ? "stalls" : "is slow");
    hold_ = {actor, is_stall, rig_.step_sizes().size()};
    rig_.hold(actor);
  }

  /// However long the reports were not handled, the schedulers got only so far ahead.
  void release() {
    note("actor {} goes on", hold_->actor);
    const Role role = rig_.role_of(hold_->actor);
    if (role == Role::metrics || (role == Role::detokenizer && options_.num_replicas == 1)) {
      const std::size_t num_steps = rig_.step_sizes().size() - hold_->first_step;
      const std::size_t bound = options_.num_replicas * (3 + options_.steps_in_flight);
      TROUPE_CHECK(num_steps <= bound);
      result_.hazards.add(role == Role::metrics ? Hazard::slow_metrics : Hazard::slow_reader,
                          num_steps == bound);
    }
    hold_.reset();
    rig_.hold(std::nullopt);
  }

  void wait_out_stall() {
    for (Duration left = Rig::stall_timeout + 2 * probe_interval; left > Duration::zero();) {
      left -= rig_.advance_to_reminder(left);
      while (take_turn()) continue;
    }
    const Role role = rig_.role_of(hold_->actor);
    TROUPE_CHECK(role == Role::worker || !rig_.exit_cause().empty());
    // These two may be inside a request's callback, so no other can be called.
    if (role == Role::detokenizer || role == Role::metrics) return;
    if (role == Role::intake || role == Role::preparer) {
      if (has_lost_metrics_) return;  // Their mailboxes hold the last word on some requests.
      for (const Client* client : clients_) TROUPE_CHECK(client->choices.empty() || client->record);
    } else if (!has_lost_metrics_ && (pause_ == Pause::none || !rig_.exit_cause().empty())) {
      EXPECT_EQUAL(num_unanswered(clients_.size()), 0);
    }
  }

  /// As SIGSTOP does. It adds no cause, so the engine must carry on.
  void suspend() {
    note("the process is suspended");
    result_.hazards.add(Hazard::suspension, num_unanswered(clients_.size()) > 0);
    rig_.advance_clock(2 * Rig::stall_timeout);
  }

  void fail_a_device() {
    const int rank = dice_.between(0, options_.num_ranks - 1);
    note("rank {} will fail", rank);
    causes_.emplace("the worker failed: the device is on fire", Hazard::worker_death);
    rig_.fail_next_step(rank);
  }

  void kill_an_actor() {
    const int actor = dice_.between(0, rig_.num_actors() - 1);
    const Role role = rig_.role_of(actor);
    note("kill {} {}", name_of(role), actor);
    causes_.emplace(fmt::format("the {} failed: it was killed", name_of(role)),
                    role == Role::worker ? Hazard::worker_death : Hazard::actor_death);
    has_lost_metrics_ = role == Role::metrics;
    must_exit_ = true;
    rig_.kill(actor);
  }

  void drain() {
    note("drain");
    first_refused_ = clients_.size();
    result_.hazards.add(Hazard::drain, num_unanswered(clients_.size()) > 0);
    rig_.drain(expect_answers(num_drains_done_));
  }

  void halt() {
    note("halt");
    causes_.emplace("the engine was shut down", Hazard::halt);
    must_exit_ = true;
    num_halts_done_ = 0;
    rig_.halt(expect_answers(*num_halts_done_));
  }

  /// A callback that must come only once every request so far has its answer.
  std::function<void()> expect_answers(int& num_calls) {
    return [this, &num_calls, num_sent = clients_.size()] {
      ++num_calls;
      next([num_left = num_unanswered(num_sent)] { EXPECT_EQUAL(num_left, 0); });
    };
  }

  // The checks.

  int num_unanswered(std::size_t among_first) const {
    return static_cast<int>(std::count_if(clients_.begin(), clients_.begin() + among_first,
                                          [](const Client* each) { return !each->is_answered(); }));
  }

  /// Those that wait for a preparer too.
  void check_all_are_in_flight() {
    if (!causes_.empty()) return;
    note("settle");
    const double num_in_flight = rig_.value("troupe_requests_in_flight");
    EXPECT_EQUAL(num_in_flight, num_unanswered(clients_.size()));
  }

  int queue_bound() const {
    int bound = options_.queue.max_choices * (options_.policy == SchedulingPolicy::fair ? 2 : 1);
    for (const Request& request : sent_)  // An empty queue takes any.
      bound = std::max(bound, static_cast<int>(request.num_choices()));
    return bound;
  }

  void check_queue_bound() {
    // Under the other policies, the gauge also counts choices that gave up their slots.
    if (hold_ || has_lost_metrics_ || options_.policy != SchedulingPolicy::fcfs) return;
    note("settle");
    const MetricsSnapshot snapshot = rig_.metrics();
    TROUPE_CHECK(snapshot.total("vllm:num_requests_waiting").value <=
                 queue_bound() + snapshot.total("vllm:num_requests_preempted").value);
  }

  /// By the records, under every policy and at every moment.
  void check_longest_queue() const {
    std::map<TimePoint, int> changes;
    for (const Client* client : clients_) {
      if (!client->record) continue;
      for (const ChoiceRecord& choice : client->record->choices) {
        if (!choice.timeline.scheduled) continue;
        ++changes[choice.timeline.queued.value()];
        --changes[*choice.timeline.scheduled];
      }
    }
    const int bound = queue_bound();
    for (int length = 0; const auto& [time, change] : changes) {
      length += change;
      TROUPE_CHECK(length <= bound);
    }
  }

  /// Only a queue that counts exactly nothing takes a request that is over its limits.
  void check_queue_is_empty() {
    const QueueOptions& queue = options_.queue;
    if (!causes_.empty() || first_refused_ || options_.pooling) return;
    if (queue.max_choices > 100 && queue.max_prompt_tokens > 100) return;
    Request request =
        request_for(letters(1), 0, queue.max_choices > 100 ? 1 : queue.max_choices + 1);
    if (queue.max_prompt_tokens <= 100) request.prompts = {{letters(queue.max_prompt_tokens + 1)}};
    if (is_too_long(request, options_)) return;
    submit(request);
    run_events();
    TROUPE_CHECK(clients_.back()->record.has_value());
  }

  /// The fault that was injected, of those that stop the engine, that gives this cause.
  Hazard hazard_behind(const std::string& cause) const {
    for (const auto& [words, hazard] : causes_) {
      if (cause.starts_with(words)) return hazard;
    }
    if (has_lost_metrics_ && cause == "the engine has stopped") return Hazard::actor_death;
    throw std::runtime_error("no fault was injected that explains this: " + cause);
  }

  void check_refusal(std::size_t index) {
    const RequestError& error = *clients_[index]->error;
    note("request {} was refused: {}", index, error.what());
    if (error.reason() == RejectReason::too_long) {
      TROUPE_CHECK(is_too_long(sent_[index], options_));
      result_.hazards.add(Hazard::too_long);
    } else if (clients_[index]->has_expired()) {
      TROUPE_CHECK(options_.max_queue_time.has_value());
      result_.hazards.add(Hazard::queue_expiry);
    } else if (error.reason() == RejectReason::overloaded) {
      check_overload(index);
    } else if (error.reason() == RejectReason::queue_full) {
      result_.hazards.add(Hazard::queue_overflow);
    } else {
      TROUPE_CHECK(error.reason() == RejectReason::unavailable);
      TROUPE_CHECK(!rig_.exit_cause().empty() || (first_refused_ && index >= *first_refused_) ||
                   (index >= refused_by_pause_.first && index < refused_by_pause_.second));
    }
  }

  /// Only one that states a time is refused, and only while every replica has one of its kind.
  void check_overload(std::size_t index) {
    const Request& request = sent_[index];
    TROUPE_CHECK(request.patience.first_output || request.patience.whole_reply);
    TROUPE_CHECK(clients_[index]->error->retry_after >= 1s);
    const auto is_in_its_way = [&](std::size_t other) {
      const Client& client = *clients_[other];
      if (client.error && !client.has_expired()) return false;
      return options_.policy == SchedulingPolicy::fair ? sent_[other].tenant == request.tenant
                                                       : sent_[other].priority == request.priority;
    };
    // Intake does not hear of the requests that a failure ends.
    TROUPE_CHECK(!rig_.exit_cause().empty() ||
                 std::ranges::count_if(contemporaries_[index], is_in_its_way) >=
                     options_.num_replicas);
    result_.hazards.add(Hazard::overload);
  }

  /// Whether the record's error is that of a choice which would also have failed alone.
  bool check_own_errors(std::size_t index) {
    const Client& client = *clients_[index];
    bool is_explained = false;
    for (const ChoiceRecord& choice : client.record->choices) {
      std::optional<Hazard> failure;
      if (client.choices[choice.index].finish_reason == FinishReason::error)
        failure = run_alone(options_, sent_[index], choice.index).failure;
      EXPECT_EQUAL(choice.is_corrupted, failure && failure != Hazard::stuck_grammar);
      if (!failure) continue;
      result_.hazards.add(*failure);
      is_explained |= client.record->error.starts_with(
          choice.is_corrupted ? "the model's arithmetic overflowed" : "the structured output");
    }
    return is_explained;
  }

  void check_reply(std::size_t index) {
    const Client& client = *clients_[index];
    const RequestRecord& record = *client.record;
    note("request {} ended as {} after {} ms {}", index, name_of(record.outcome),
         ms(record.timeline.e2e_time()), record.error);
    for (const Client::Choice& choice : client.choices) note("  {}", choice.text);
    TROUPE_CHECK(!first_refused_ || index < *first_refused_);
    check_outputs(client, sent_[index], options_);
    count_hazards(client, options_, result_.hazards);
    const bool is_own_error = check_own_errors(index);
    if (record.outcome == FinishReason::error && !is_own_error)
      result_.hazards.add(hazard_behind(record.error));
    if (record.outcome == FinishReason::abort && aborted_.contains(index)) {
      result_.hazards.add(Hazard::abort_at_intake, aborted_.at(index));
    } else if (record.outcome == FinishReason::abort) {
      TROUPE_CHECK(index < num_before_abort_all_);
      result_.hazards.add(Hazard::abort_all);
    }
    if (!sent_[index].speculation) EXPECT_EQUAL(record.drafts.num_drafted, 0);
    result_.hazards.add(Hazard::abort_too_late,
                        aborted_.contains(index) && is_completed(record.outcome));
    if (workload_.is_predictable && !has_forgotten_kv_)
      EXPECT_EQUAL(record.timeline.num_preemptions, 0);
  }

  void check_logged(const std::multiset<std::string>& ids) const {
    if (has_lost_metrics_) return;
    std::multiset<std::string> expected;
    for (const Client* client : clients_) {
      if (client->record || client->has_expired()) expected.insert(client->name());
    }
    EXPECT_EQUAL(ids, expected);
  }

  void check_ending() {
    const bool has_exited = !rig_.exit_cause().empty();
    if (has_exited) hazard_behind(rig_.exit_cause());
    TROUPE_CHECK(has_exited || !must_exit_);
    EXPECT_EQUAL(rig_.num_abandoned_devices(),
                 has_exited ? options_.num_replicas * options_.num_ranks : 0);
    if (first_refused_ && !has_exited) EXPECT_EQUAL(num_drains_done_, 1);
    if (num_halts_done_ && !has_lost_metrics_) EXPECT_EQUAL(*num_halts_done_, 1);
    for (std::size_t index = 0; index < clients_.size(); ++index) {
      EXPECT_EQUAL(clients_[index]->num_faults, 0);
      clients_[index]->error ? check_refusal(index) : check_reply(index);
    }
    check_longest_queue();
    check_turns(clients_, sent_, options_, result_.hazards);
    count_hazards(rig_.cache_counts(), result_.hazards);
    if (!has_lost_metrics_) rig_.check_identities();
    if (subscriber_) {
      const auto at_rest = has_exited ? std::nullopt : std::optional(rig_.metrics());
      subscriber_->check(clients_, at_rest, result_.hazards);
    }
    if (loggers_) check_logged(loggers_->finish(result_.hazards));
  }

  template <class... Values>
  void note(fmt::format_string<Values...> format, Values&&... values) {
    if (tracing_ == Tracing::off) return;
    result_.trace +=
        fmt::format("{:5} {}\n", turn_, fmt::format(format, std::forward<Values>(values)...));
  }

  Dice dice_;
  Tracing tracing_;
  SeedResult& result_;
  Workload workload_ = make_workload(dice_);
  const RigOptions& options_ = workload_.options;
  std::optional<FaultyLoggers> loggers_;
  std::optional<KvSubscriber> subscriber_ =
      dice_.one_in(3) ? std::optional(KvSubscriber(workload_.options)) : std::nullopt;

  int turn_ = 0;
  std::multimap<int, std::function<void()>> events_;  ///< By turn.
  std::vector<int> speeds_;                           ///< By actor.
  std::optional<Hold> hold_;

  std::vector<const Client*> clients_;  ///< Those of the requests sent so far.
  std::vector<Request> sent_;
  /// For each request, those that were unanswered at some time when it was.
  std::vector<std::vector<std::size_t>> contemporaries_;
  std::vector<std::size_t> planned_;  ///< The indices of those that are no part of the flood.
  bool is_flooding_ = workload_.flood.has_value();
  std::map<std::size_t, bool> aborted_;   ///< For each, whether it was still at intake.
  std::map<std::string, Hazard> causes_;  ///< How the cause of each injected failure begins.
  bool must_exit_ = false;
  bool has_lost_metrics_ = false;
  std::optional<std::size_t> first_refused_;  ///< The first request that was sent after a drain.
  int num_drains_done_ = 0;
  std::optional<int> num_halts_done_;  ///< Unset without a halt.
  Pause pause_ = Pause::none;
  bool has_forgotten_kv_ = false;
  std::size_t num_before_abort_all_ = 0;
  std::pair<std::size_t, std::size_t> refused_by_pause_;  ///< From one index up to another.

  Rig rig_{options_};  ///< Last, since its actors may call back as it goes.
};

}  // namespace

SeedResult run_seed(std::uint64_t seed, Tracing tracing) {
  SeedResult result;
  try {
    Simulation(seed, tracing, result).run();
  } catch (const std::exception& error) {
    result.failure = error.what();
  }
  return result;
}

}  // namespace troupe::test
