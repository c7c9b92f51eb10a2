// The metrics actor: counts each report, and only then gives a finished request its record.
#include <unordered_map>

#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/failure.hpp"
#include "actors/spawn.hpp"

namespace troupe {
namespace {

class Metrics : public MetricsActor::base {
 public:
  Metrics(caf::actor_config& config, const EngineParts& parts)
      : MetricsActor::base(config),
        hub_(parts.info, parts.stats, clock().now()),
        num_links_(parts.replicas.size() + 1) {
    exit_on_exception(*this, Role::metrics);
    // It is linked to the supervisor, and to each detokenizer, whose exit follows its last report.
    set_exit_handler([this](const caf::exit_msg& exit) {
      if (--num_links_ > 0) return;
      failure_ = cause_of(exit.reason);
      deliver(hub_.fail_all(*failure_, clock().now()));
    });
  }

  behavior_type make_behavior() override {
    return {
        [this](const message::Open& open) {
          requesters_.emplace(open.request->id, open.requester);
          hub_.open(open.replica, *open.request, clock().now());
          if (failure_) deliver(hub_.fail_all(*failure_, clock().now()));
        },
        [this](const message::Report& report) {
          if (report.report->totals.step) send(report.scheduler, message::StepCounted{});
          deliver(hub_.apply(report.replica, *report.report, clock().now()));
        },
        [this](const message::ReplyLost& loss) { hub_.lose_reply(loss.id, loss.cause); },
        [this](const message::Drain& drain) {
          drains_.push_back(drain);
          deliver({});
        },
        [this](const message::CountArrival& count) {
          if (!failure_) hub_.begin_intake(count.id, count.num_choices, clock().now());
        },
        [this](const message::CountRejection& count) {
          hub_.end_intake(count.id, clock().now());
          hub_.count_rejection(count.record, clock().now());
        },
        [this](const message::CountHttpReply& count) { hub_.count_http_reply(count.reply); },
        [this](const message::ReadStats& stats) { stats.read(hub_, clock().now()); },
    };
  }

  void on_exit() override {
    requesters_.clear();
    drains_.clear();
  }

 private:
  void deliver(const std::vector<FinishedRequest>& finished) {
    for (const FinishedRequest& request : finished) {
      requesters_.extract(request.id).mapped()->finish(*request.record);
    }
    if (!requesters_.empty()) return;
    for (const message::Drain& drain : std::exchange(drains_, {})) drain.on_drained();
  }

  StatsHub hub_;
  std::size_t num_links_;
  std::unordered_map<RequestId, std::shared_ptr<Requester>> requesters_;
  std::vector<message::Drain> drains_;
  std::optional<std::string> failure_;  ///< Why the other actors have gone.
};

}  // namespace

MetricsActor spawn_metrics(caf::actor_system& system, const EngineParts& parts) {
  return system.spawn<Metrics>(parts);
}

}  // namespace troupe
