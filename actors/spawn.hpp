// Starts each actor. One's death ends the others by way of the supervisor, except that the metrics
// actor stays to close the requests in flight and to answer scrapes.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <caf/actor.hpp>
#include <caf/fwd.hpp>

#include "actors/engine_parts.hpp"
#include "actors/protocol.hpp"
#include "actors/role.hpp"
#include "actors/runner_board.hpp"

namespace troupe {

enum class WorkerPlacement : std::uint8_t {
  own_thread,
  shared_threads,  ///< For CAF's deterministic scheduler, which allows no detached actor.
};

/// Large prompts have a preparer of their own, and so have grammars that are slow to compile. So
/// each kind holds up only its like.
enum class PreparerLane : std::uint8_t { small_prompts, large_prompts, slow_grammars };
inline constexpr int num_preparers = 3;

/// The actors of one data-parallel replica.
struct Replica {
  DetokenizerActor detokenizer;
  std::vector<WorkerActor> workers;  ///< In rank order.
  SchedulerActor scheduler;
};

struct CastMember {
  Role role;
  caf::actor actor;
};

MetricsActor spawn_metrics(caf::actor_system& system, const EngineParts& parts);
DetokenizerActor spawn_detokenizer(caf::actor_system& system, const EngineParts& parts,
                                   const MetricsActor& metrics);
std::vector<WorkerActor> spawn_workers(caf::actor_system& system,
                                       const std::shared_ptr<const RunnerBoard>& runners,
                                       int replica, int num_ranks, WorkerPlacement placement);
SchedulerActor spawn_scheduler(caf::actor_system& system, const EngineParts& parts, int replica,
                               const std::vector<WorkerActor>& workers,
                               const DetokenizerActor& detokenizer);
/// One for each lane.
std::vector<PreparerActor> spawn_preparers(caf::actor_system& system, const EngineParts& parts);
IntakeActor spawn_intake(caf::actor_system& system, const EngineParts& parts,
                         const std::vector<PreparerActor>& preparers,
                         const std::vector<Replica>& replicas, const MetricsActor& metrics);
/// `on_exit` gets its cause, after every other actor has been told to exit.
caf::actor spawn_supervisor(caf::actor_system& system, const EngineParts& parts,
                            const std::vector<CastMember>& cast,
                            std::shared_ptr<const RunnerBoard> runners,
                            std::function<void(const std::string&)> on_exit);

}  // namespace troupe
