// A worker: owns one device and runs steps on it, in order. Rank 0 samples, and leads the others.
#include <algorithm>
#include <optional>
#include <thread>
#include <utility>

#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/failure.hpp"
#include "actors/spawn.hpp"
#include "core/support/check.hpp"

namespace troupe {
namespace {

class Worker : public WorkerActor::base {
 public:
  Worker(caf::actor_config& config, std::shared_ptr<const RunnerBoard> runners, int replica,
         int rank, std::vector<WorkerActor> followers)
      : WorkerActor::base(config),
        runners_(std::move(runners)),
        replica_(replica),
        rank_(rank),
        followers_(std::move(followers)) {
    exit_on_exception(*this, Role::worker);
  }

  behavior_type make_behavior() override {
    return {
        [this](const message::RunStep& step) { run(step); },
        [this](const message::DiscardBlocks& free) {
          for (const WorkerActor& follower : followers_) send(follower, free);
          const auto runner = runners_->at(replica_, rank_);
          if (runner && !free.blocks.empty()) runner->discard_blocks(free.blocks);
        },
        [this](message::CheckStep) { check_open_step(); },
    };
  }

 private:
  /// A step that the device has whole, and that the scheduler has not heard of yet.
  struct OpenStep {
    std::shared_ptr<ModelRunner> runner;
    SchedulerActor scheduler;
    TimePoint start;
  };

  void run(const message::RunStep& step) {
    const TimePoint start = clock().now();
    const auto runner = runners_->at(replica_, rank_);
    TROUPE_CHECK(runner != nullptr);
    if (runner->overlaps_steps()) return open_step(runner, step, start);
    if (!followers_.empty()) {
      // Only this rank knows the tokens that were still being drawn when the step was planned.
      const auto plan = std::make_shared<const StepPlan>(runner->plan_for_followers(*step.plan));
      for (const WorkerActor& follower : followers_)
        send(follower, message::RunStep{plan, step.scheduler});
    }
    auto result = std::make_shared<const StepResult>(runner->run(*step.plan));
    send(step.scheduler, message::StepDone{rank_, std::move(result), clock().now() - start, start});
  }

  /// The forward pass goes to the device while the step before is still on it.
  void open_step(const std::shared_ptr<ModelRunner>& runner, const message::RunStep& step,
                 TimePoint start) {
    if (open_ && runner->can_finish()) close_step();
    runner->start(*step.plan);
    if (open_) close_step();
    open_ = {runner, step.scheduler, std::max(start, last_end_)};
    runner->draw(*step.plan);
    if (!std::exchange(is_checking_, true)) send(this, message::CheckStep{});
  }

  /// It asks rather than waits, so that the next plan is taken as soon as it comes.
  void check_open_step() {
    if (open_ && open_->runner->can_finish()) close_step();
    is_checking_ = open_.has_value();
    if (!is_checking_) return;
    std::this_thread::yield();
    send(this, message::CheckStep{});
  }

  void close_step() {
    auto result = std::make_shared<const StepResult>(open_->runner->finish());
    const SchedulerActor scheduler = open_->scheduler;
    const TimePoint start = open_->start;
    open_.reset();  // Once the scheduler hears, the runner may be unloaded.
    last_end_ = clock().now();
    send(scheduler, message::StepDone{rank_, std::move(result), last_end_ - start, start});
  }

  std::shared_ptr<const RunnerBoard> runners_;
  int replica_;
  int rank_;
  std::vector<WorkerActor> followers_;
  std::optional<OpenStep> open_;
  TimePoint last_end_;
  bool is_checking_ = false;  ///< A CheckStep is in the mailbox.
};

}  // namespace

std::vector<WorkerActor> spawn_workers(caf::actor_system& system,
                                       const std::shared_ptr<const RunnerBoard>& runners,
                                       int replica, int num_ranks, WorkerPlacement placement) {
  const auto spawn = [&](int rank, const std::vector<WorkerActor>& followers) -> WorkerActor {
    if (placement == WorkerPlacement::own_thread)
      return system.spawn<Worker, caf::detached>(runners, replica, rank, followers);
    return system.spawn<Worker>(runners, replica, rank, followers);
  };
  std::vector<WorkerActor> workers(num_ranks);
  for (int rank = 1; rank < num_ranks; ++rank) workers[rank] = spawn(rank, {});
  workers[0] = spawn(0, {workers.begin() + 1, workers.end()});
  return workers;
}

}  // namespace troupe
