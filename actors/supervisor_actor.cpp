// The supervisor: linked to every other actor, so that one's death is its own, and its own is
// theirs. It also exits if one of them has stalled.
#include <optional>
#include <vector>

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
             std::shared_ptr<const RunnerBoard> runners,
             std::function<void(const std::string&)> on_exit)
      : caf::event_based_actor(config),
        stall_timeout_(parts.step_timeout + stall_allowance),
        cast_(std::move(cast)),
        silences_(cast_.size()) {
    exit_on_exception(*this, Role::supervisor);
    // Attached before the links, so that it runs after them: CAF takes the newest first.
    attach_functor(
        [runners = std::move(runners), on_exit = std::move(on_exit)](const caf::error& reason) {
          // A worker that waits in a collective reads no message, so an exit cannot reach it.
          runners->abandon();
          on_exit(cause_of(reason));
        });
  }

  caf::behavior make_behavior() override {
    for (const CastMember& member : cast_) link_to(member.actor);
    delayed_send(this, probe_interval, message::Probe{});
    return {[this](message::Probe again) {
      for (std::size_t member = 0; member < cast_.size(); ++member) {
        if (cast_[member].role == Role::worker) continue;  // Its scheduler times each step.
        if (!silences_[member]) {
          probe(member);
          continue;
        }
        // Counted in rounds, since the clock runs on while the process is suspended.
        *silences_[member] += probe_interval;
        if (silences_[member] >= stall_timeout_) return quit(stall_of(cast_[member].role));
      }
      delayed_send(this, probe_interval, again);
    }};
  }

  void on_exit() override { cast_.clear(); }

 private:
  /// CAF answers this question for any actor. It jumps the queue, so a backlog is no stall.
  void probe(std::size_t member) {
    silences_[member] = Duration::zero();
    request<caf::message_priority::high>(cast_[member].actor, caf::infinite, caf::sys_atom::value,
                                         caf::get_atom::value, std::string("info"))
        .then([this, member](caf::ok_atom, const std::string&, const caf::strong_actor_ptr&,
                             const std::string&) { silences_[member].reset(); },
              // A death comes by the link.
              [this, member](const caf::error&) { silences_[member].reset(); });
  }

  caf::error stall_of(Role role) const {
    return failure(fmt::format("the {} has stalled for {} s (--step-timeout plus {} s)",
                               name_of(role), to_seconds(stall_timeout_),
                               to_seconds(stall_allowance)));
  }

  Duration stall_timeout_;
  std::vector<CastMember> cast_;
  /// For each member, how long its probe has gone unanswered. Unset once it has answered.
  std::vector<std::optional<Duration>> silences_;
};

}  // namespace

caf::actor spawn_supervisor(caf::actor_system& system, const EngineParts& parts,
                            const std::vector<CastMember>& cast,
                            std::shared_ptr<const RunnerBoard> runners,
                            std::function<void(const std::string&)> on_exit) {
  return system.spawn<Supervisor>(parts, cast, std::move(runners), std::move(on_exit));
}

}  // namespace troupe
