// The scheduler: after any news, plans what it can and reports what changed.
#include <algorithm>
#include <deque>
#include <map>

#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <fmt/core.h>

#include "actors/failure.hpp"
#include "actors/kv_events/outlet.hpp"
#include "actors/spawn.hpp"
#include "core/scheduling/scheduler.hpp"

namespace troupe {
namespace {

/// Mailboxes have no bound, so the scheduler pauses when it is this far ahead of the metrics actor.
constexpr int max_uncounted_steps = 4;

/// The clock runs on while the process is suspended, which shows only as a reminder that is late.
/// So a step is checked several times within its time-out, and lateness is not held against it.
Duration check_interval(Duration step_timeout) {
  return std::max<Duration>(step_timeout / 10, std::chrono::milliseconds(10));
}

class SchedulerShell : public SchedulerActor::base {
 public:
  SchedulerShell(caf::actor_config& config, const EngineParts& parts, int replica,
                 std::vector<WorkerActor> workers, DetokenizerActor detokenizer)
      : SchedulerActor::base(config),
        scheduler_(parts.scheduler, parts.info.first_costs.get()),
        replica_(replica),
        done_(workers.size()),
        step_timeout_(parts.step_timeout),
        workers_(std::move(workers)),
        detokenizer_(std::move(detokenizer)),
        kv_outlet_(parts.kv_outlets.empty() ? KvOutlet() : parts.kv_outlets[replica]) {
    exit_on_exception(*this, Role::scheduler);
  }

  behavior_type make_behavior() override {
    return {
        [this](const message::Open& open) {
          intake_ = caf::actor_cast<IntakeActor>(current_sender());
          add(open);
          advance();
        },
        [this](const message::Cancel& cancel) {
          abort(cancel.id);
          advance();
        },
        [this](message::ResetPrefixCache) {
          scheduler_.reset_prefix_cache();
          advance();
        },
        [this](const message::StepDone& done) { collect(done); },
        [this](message::CheckWorker) { check_worker(); },
        [this](message::CheckQueue) {
          is_watching_queue_ = false;
          scheduler_.expire(clock().now());
          advance();
        },
        [this](const message::StopChoices& stop) {
          for (const ChoiceId id : stop.choices) scheduler_.stop(id);
          advance();
        },
        [this](message::StepCounted) {
          if (num_uncounted_steps_-- >= max_uncounted_steps) advance();
        },
        [this](const message::Pause& pause) { begin_pause(pause); },
        [this](message::Resume) {
          set_paused(false);
          sleep_level_.reset();
          advance();
        },
        [this](const message::NameWeights& name) {
          weights_ = name.weights;
          advance();
        },
        [this](const message::AbortRequests& order) {
          *order.num_aborted += abort_if([&](const auto& name) { return order.covers(name); });
          advance(order.num_aborted);
        },
    };
  }

  void on_exit() override {
    intake_ = nullptr;  // It holds this actor too.
    pause_.reset();
  }

 private:
  struct Opened {
    std::shared_ptr<const AcceptedRequest> request;
    bool is_held = false;  ///< It came while a pause waited for others, so `scheduler_` lacks it.
    bool is_aborted = false;
  };

  void add(const message::Open& open) {
    const bool is_held = pause_ && !is_paused_;
    requests_[open.request->id] = {open.request, is_held};
    if (is_held) {
      ++num_held_;
    } else {
      scheduler_.add(*open.request, clock().now());
    }
    if (open.is_cancelled) abort(open.request->id);
  }

  void release(Opened& opened) {
    if (!std::exchange(opened.is_held, false)) return;
    --num_held_;
    scheduler_.add(*opened.request, clock().now());
  }

  /// False if it is not here, or was aborted before.
  bool abort(RequestId id) {
    const auto found = requests_.find(id);
    if (found == requests_.end() || std::exchange(found->second.is_aborted, true)) return false;
    release(found->second);
    scheduler_.abort(id);
    return true;
  }

  template <class Covers>
  int abort_if(Covers covers) {
    int count = 0;
    for (const auto& [id, opened] : requests_) {
      if (covers(opened.request->name) && abort(id)) ++count;
    }
    return count;
  }

  void set_paused(bool is_paused) {
    is_paused_ = is_paused;
    scheduler_.set_paused(is_paused);
  }

  void begin_pause(const message::Pause& pause) {
    pause_ = pause;
    if (pause.order.mode == PauseMode::abort) abort_if([](const auto&) { return true; });
    if (pause.order.mode != PauseMode::wait) set_paused(true);
    advance();
  }

  void complete_pause_if_due() {
    if (!pause_ || scheduler_.has_step_in_flight()) return;
    if (!is_paused_ && std::ssize(requests_) > num_held_) return;
    const auto [order, receipt] = *std::exchange(pause_, std::nullopt);
    set_paused(true);
    sleep_level_ = order.sleep_level;
    if (order.forgets_kv) scheduler_.forget_kv(clock().now());
    for (auto& [id, opened] : requests_) release(opened);
    const bool keeps_warm = !(order.forgets_kv && order.sleep_level);
    send(workers_[0], message::DiscardBlocks{scheduler_.take_surplus_blocks(keeps_warm), receipt});
    report(receipt);
  }

  /// A step has landed once every rank has finished it.
  void collect(const message::StepDone& done) {
    done_.at(done.rank).push_back(done);
    if (std::ranges::any_of(done_, [](const auto& steps) { return steps.empty(); })) return;
    const message::StepDone first = done_[0].front();
    std::vector<Duration> durations;
    for (auto& steps : done_) {
      durations.push_back(steps.front().duration);
      steps.pop_front();
    }
    scheduler_.apply(*first.result, std::move(durations), first.start);
    step_started_ = clock().now();
    ++num_uncounted_steps_;
    advance();
  }

  void advance(const Receipt& receipt = nullptr) {
    while (num_uncounted_steps_ < max_uncounted_steps) {
      const bool was_idle = !scheduler_.has_step_in_flight();
      std::optional<StepPlan> plan = scheduler_.plan(clock().now());
      if (!plan) break;
      if (was_idle) step_started_ = clock().now();
      send(workers_[0], message::RunStep{std::make_shared<const StepPlan>(std::move(*plan)), this});
      watch_worker(step_started_);
    }
    report(receipt);
    complete_pause_if_due();
  }

  void report(const Receipt& receipt) {
    watch_queue();
    if (auto blocks = scheduler_.take_surplus_blocks(); !blocks.empty()) {
      send(workers_[0], message::DiscardBlocks{std::move(blocks)});
    }
    if (auto change = scheduler_.take_queue_change(clock().now()))
      send(intake_, message::QueueChanged{replica_, std::move(*change)});
    if (kv_outlet_.publish) publish_kv_events();
    auto news = std::make_shared<StepReport>(scheduler_.take_report(clock().now()));
    news->totals.weights = weights_;
    news->totals.sleep_level = sleep_level_;
    for (const RequestId id : news->totals.retired) requests_.erase(id);
    send(detokenizer_, message::Report{replica_, std::move(news), this, receipt});
  }

  void publish_kv_events() {
    std::vector<KvChange> changes;
    for (KvEvent& event : scheduler_.take_kv_events()) {
      const bool is_stored = event.kind == KvEvent::Kind::stored;
      auto request = is_stored ? requests_.at(event.request).request : nullptr;
      changes.push_back({std::move(event), std::move(request)});
    }
    if (!changes.empty()) kv_outlet_.publish(std::move(changes));
  }

  /// One reminder is enough, since no request expires before those that came earlier.
  void watch_queue() {
    const std::optional<TimePoint> expiry = scheduler_.next_expiry();
    if (!expiry || std::exchange(is_watching_queue_, true)) return;
    delayed_send(this, std::max(*expiry - clock().now(), Duration::zero()), message::CheckQueue{});
  }

  void watch_worker(TimePoint from) {
    if (std::exchange(is_watching_worker_, true)) return;
    check_due_ = std::min(from + check_interval(step_timeout_), step_started_ + step_timeout_);
    delayed_send(this, std::max(check_due_ - clock().now(), Duration::zero()),
                 message::CheckWorker{});
  }

  void check_worker() {
    is_watching_worker_ = false;
    if (!scheduler_.has_step_in_flight()) return;
    const TimePoint now = clock().now();
    step_started_ = std::min(step_started_ + (now - check_due_), now);
    if (now - step_started_ < step_timeout_) {
      watch_worker(now);
    } else {
      quit(failure(
          fmt::format("a step took longer than {} s (--step-timeout)", to_seconds(step_timeout_))));
    }
  }

  Scheduler scheduler_;
  int replica_;
  /// For each rank, the steps that have not landed.
  std::vector<std::deque<message::StepDone>> done_;
  Duration step_timeout_;
  std::vector<WorkerActor> workers_;
  DetokenizerActor detokenizer_;
  KvOutlet kv_outlet_;  ///< May be empty.
  IntakeActor intake_;
  std::map<RequestId, Opened> requests_;  ///< Until they are retired.
  int num_held_ = 0;
  std::optional<message::Pause> pause_;  ///< Ordered, and not yet complete.
  bool is_paused_ = false;
  std::optional<int> sleep_level_;
  std::shared_ptr<const WeightsVersion> weights_;
  /// When the worker could begin the oldest step in flight, plus any suspension since.
  TimePoint step_started_;
  TimePoint check_due_;
  bool is_watching_worker_ = false;
  bool is_watching_queue_ = false;
  int num_uncounted_steps_ = 0;
};

}  // namespace

SchedulerActor spawn_scheduler(caf::actor_system& system, const EngineParts& parts, int replica,
                               const std::vector<WorkerActor>& workers,
                               const DetokenizerActor& detokenizer) {
  return system.spawn<SchedulerShell>(parts, replica, workers, detokenizer);
}

}  // namespace troupe
