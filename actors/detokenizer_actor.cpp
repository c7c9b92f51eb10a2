// The detokenizer: sends text to each request's sender, and passes the report on to metrics.
#include <unordered_map>

#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <spdlog/spdlog.h>

#include "actors/failure.hpp"
#include "actors/spawn.hpp"
#include "core/support/json.hpp"
#include "text/detokenizer.hpp"

namespace troupe {
namespace {

class DetokenizerShell : public DetokenizerActor::base {
 public:
  DetokenizerShell(caf::actor_config& config, const EngineParts& parts, MetricsActor metrics)
      : DetokenizerActor::base(config),
        encoder_(parts.encoder),
        detokenizer_(encoder_->tokenizer),
        metrics_(std::move(metrics)) {
    exit_on_exception(*this, Role::detokenizer);
  }

  behavior_type make_behavior() override {
    link_to(metrics_);
    return {
        [this](const message::Open& open) {
          detokenizer_.open(open.request, open.stops);
          requesters_.emplace(open.request->id, open.requester);
        },
        [this](const message::Report& report) { process(report); },
    };
  }

  void on_exit() override { requesters_.clear(); }

 private:
  void process(const message::Report& from) {
    DetokenizedReport result = detokenizer_.process(*from.report, clock().now());
    if (!result.stopped.empty())
      send(from.scheduler, message::StopChoices{std::move(result.stopped)});
    for (const auto& [request, cause] : result.failures) {
      spdlog::error("request {} failed: {}", quote(request->name), cause);
      requesters_.at(request->id)->accept_if_held();
    }
    for (RequestOutputs& request : result.requests) {
      requesters_.at(request.id)->send(std::move(request.outputs));
      if (request.is_last) requesters_.erase(request.id);
    }
    send(metrics_,
         message::Report{from.replica, std::make_shared<const StepReport>(std::move(result.report)),
                         from.scheduler, from.receipt});
  }

  std::shared_ptr<const PromptEncoder> encoder_;
  Detokenizer detokenizer_;
  MetricsActor metrics_;
  std::unordered_map<RequestId, std::shared_ptr<Requester>> requesters_;
};

}  // namespace

DetokenizerActor spawn_detokenizer(caf::actor_system& system, const EngineParts& parts,
                                   const MetricsActor& metrics) {
  return system.spawn<DetokenizerShell>(parts, metrics);
}

}  // namespace troupe
