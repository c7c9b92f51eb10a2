// A worker: owns one device and runs steps on it, in order. Rank 0 samples, and leads the others.
#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/failure.hpp"
#include "actors/spawn.hpp"

namespace troupe {
namespace {

class Worker : public WorkerActor::base {
 public:
  Worker(caf::actor_config& config, std::shared_ptr<ModelRunner> runner, int rank,
         std::vector<WorkerActor> followers)
      : WorkerActor::base(config),
        runner_(std::move(runner)),
        rank_(rank),
        followers_(std::move(followers)) {
    exit_on_exception(*this, Role::worker);
  }

  behavior_type make_behavior() override {
    return {
        [this](const message::RunStep& step) { run(step); },
        [this](const message::DiscardBlocks& free) {
          for (const WorkerActor& follower : followers_) send(follower, free);
          runner_->discard_blocks(free.blocks);
        },
    };
  }

 private:
  void run(const message::RunStep& step) {
    const TimePoint start = clock().now();
    if (!followers_.empty()) {
      // Only this rank knows the tokens that were still being drawn when the step was planned.
      const auto plan = std::make_shared<const StepPlan>(runner_->plan_for_followers(*step.plan));
      for (const WorkerActor& follower : followers_)
        send(follower, message::RunStep{plan, step.scheduler});
    }
    auto result = std::make_shared<const StepResult>(runner_->run(*step.plan));
    send(step.scheduler, message::StepDone{rank_, std::move(result), clock().now() - start, start});
  }

  std::shared_ptr<ModelRunner> runner_;
  int rank_;
  std::vector<WorkerActor> followers_;
};

}  // namespace

std::vector<WorkerActor> spawn_workers(caf::actor_system& system, const Ranks& ranks,
                                       WorkerPlacement placement) {
  const auto spawn = [&](int rank, const std::vector<WorkerActor>& followers) -> WorkerActor {
    if (placement == WorkerPlacement::own_thread)
      return system.spawn<Worker, caf::detached>(ranks[rank], rank, followers);
    return system.spawn<Worker>(ranks[rank], rank, followers);
  };
  std::vector<WorkerActor> workers(ranks.size());
  for (int rank = 1; rank < std::ssize(ranks); ++rank) workers[rank] = spawn(rank, {});
  workers[0] = spawn(0, {workers.begin() + 1, workers.end()});
  return workers;
}

}  // namespace troupe
