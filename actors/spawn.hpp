// Starts each actor. All are linked, so that one's death ends the others, except that the metrics
// actor stays to close the requests in flight and to answer scrapes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <caf/fwd.hpp>

#include "actors/engine_parts.hpp"
#include "actors/protocol.hpp"

namespace troupe {

enum class WorkerPlacement : std::uint8_t {
  own_thread,
  shared_threads,  ///< For CAF's deterministic scheduler, which allows no detached actor.
};

class GrammarCompiler;

/// Large prompts have a preparer of their own, and so have grammars that are slow to compile. So
/// each kind holds up only its like.
enum class Lane : std::uint8_t { small_prompts, large_prompts, slow_grammars };
inline constexpr int num_preparers = 3;

/// The actors of one data-parallel replica.
struct Replica {
  DetokenizerActor detokenizer;
  std::vector<WorkerActor> workers;  ///< In rank order.
  SchedulerActor scheduler;
};

MetricsActor spawn_metrics(caf::actor_system& system, const EngineParts& parts);
DetokenizerActor spawn_detokenizer(caf::actor_system& system, const EngineParts& parts,
                                   const MetricsActor& metrics);
std::vector<WorkerActor> spawn_workers(caf::actor_system& system, const Ranks& ranks,
                                       WorkerPlacement placement);
SchedulerActor spawn_scheduler(caf::actor_system& system, const EngineParts& parts, int replica,
                               const std::vector<WorkerActor>& workers,
                               const DetokenizerActor& detokenizer);
/// Outside the lane for them, it answers a slow grammar with neither a request nor an error.
PreparerActor spawn_preparer(caf::actor_system& system, const EngineParts& parts, Lane lane,
                             const std::shared_ptr<GrammarCompiler>& grammars);
IntakeActor spawn_intake(caf::actor_system& system, const EngineParts& parts,
                         const std::vector<Replica>& replicas, const MetricsActor& metrics);

/// The exit reason that carries `cause`, and the cause that an exit reason carries.
caf::error failure(const std::string& cause);
std::string cause_of(const caf::error& reason);

/// Makes an exception end the actor with a failure that names it and the cause.
void exit_on_exception(caf::scheduled_actor& actor, const char* role);

}  // namespace troupe
