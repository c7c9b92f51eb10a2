// The supervisor: linked to every other actor, so that one's death is its own, and its own is
// theirs. It also exits if one of them has stalled.
#include <caf/actor_system.hpp>
#include <caf/event_based_actor.hpp>
#include <fmt/core.h>

#include "actors/failure.hpp"
#include "actors/spawn.hpp"

namespace troupe {
namespace {

constexpr std::chrono::seconds probe_interval{10};
/// Added to the step's time-out, which may be less than a huge prompt takes to tokenize.
constexpr std::chrono::minutes stall_allowance{1};

class Supervisor : public caf::event_based_actor {
 public:
  Supervisor(caf::actor_config& config, const EngineParts& parts, std::vector<CastMember> cast,
             std::function<void(const std::string&)> on_exit)
      : caf::event_based_actor(config),
        stall_timeout_(parts.step_timeout + stall_allowance),
        cast_(std::move(cast)) {
    exit_on_exception(*this, Role::supervisor);
    // Attached before the links, so that it runs after them: CAF takes the newest first.
    attach_functor(
        [runners = parts.replicas, on_exit = std::move(on_exit)](const caf::error& reason) {
          // A worker that waits in a collective reads no message, so an exit cannot reach it.
          for (const Ranks& ranks : runners) {
            for (const auto& runner : ranks) runner->abandon();
          }
          on_exit(cause_of(reason));
        });
  }

  caf::behavior make_behavior() override {
    for (const CastMember& member : cast_) link_to(member.actor);
    delayed_send(this, probe_interval, message::Probe{});
    return {[this](message::Probe again) {
      for (const CastMember& member : cast_) {
        if (member.role != Role::worker) probe(member);  // Its scheduler times each step.
      }
      delayed_send(this, probe_interval, again);
    }};
  }

  void on_exit() override { cast_.clear(); }

 private:
  /// CAF answers this question for any actor. It jumps the queue, so a backlog is no stall.
  void probe(const CastMember& member) {
    const caf::duration timeout(
        stall_timeout_);  // Given a std::chrono one, CAF drops the priority.
    request<caf::message_priority::high>(member.actor, timeout, caf::sys_atom::value,
                                         caf::get_atom::value, std::string("info"))
        .then([](caf::ok_atom, const std::string&, const caf::strong_actor_ptr&,
                 const std::string&) {},
              [this, role = member.role](const caf::error& error) {
                if (error != caf::sec::request_timeout) return;  // A death comes by the link.
                quit(failure(fmt::format("the {} has stalled for {} s (--step-timeout plus {} s)",
                                         name_of(role), to_seconds(stall_timeout_),
                                         to_seconds(stall_allowance))));
              });
  }

  Duration stall_timeout_;
  std::vector<CastMember> cast_;
};

}  // namespace

caf::actor spawn_supervisor(caf::actor_system& system, const EngineParts& parts,
                            const std::vector<CastMember>& cast,
                            std::function<void(const std::string&)> on_exit) {
  return system.spawn<Supervisor>(parts, cast, std::move(on_exit));
}

}  // namespace troupe
