// The scheduler: after any news, plans what it can and reports what changed.
#include <algorithm>
#include <deque>

#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <fmt/core.h>

#include "actors/failure.hpp"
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
        detokenizer_(std::move(detokenizer)) {
    exit_on_exception(*this, Role::scheduler);
  }

  behavior_type make_behavior() override {
    return {
        [this](const message::Open& open) {
          intake_ = caf::actor_cast<IntakeActor>(current_sender());
          scheduler_.add(*open.request, clock().now());
          if (open.is_cancelled) scheduler_.abort(open.request->id);
          advance();
        },
        [this](const message::Cancel& cancel) {
          scheduler_.abort(cancel.id);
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
    };
  }

  void on_exit() override { intake_ = nullptr; }  // It holds this actor too.

 private:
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

  void advance() {
    while (num_uncounted_steps_ < max_uncounted_steps) {
      const bool was_idle = !scheduler_.has_step_in_flight();
      std::optional<StepPlan> plan = scheduler_.plan(clock().now());
      if (!plan) break;
      if (was_idle) step_started_ = clock().now();
      send(workers_[0], message::RunStep{std::make_shared<const StepPlan>(std::move(*plan)), this});
      watch_worker(step_started_);
    }
    watch_queue();
    if (auto blocks = scheduler_.take_surplus_blocks(); !blocks.empty()) {
      send(workers_[0], message::DiscardBlocks{std::move(blocks)});
    }
    if (auto change = scheduler_.take_queue_change(clock().now()))
      send(intake_, message::QueueChanged{replica_, std::move(*change)});
    auto report = std::make_shared<const StepReport>(scheduler_.take_report(clock().now()));
    send(detokenizer_, message::Report{replica_, std::move(report), this});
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
  IntakeActor intake_;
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
