#include "actors/pipeline.hpp"

#include <caf/actor_system.hpp>
#include <caf/send.hpp>

#include "actors/failure.hpp"
#include "actors/guarded_call.hpp"

namespace troupe {

namespace {

std::vector<Replica> spawn_replicas(caf::actor_system& system, const EngineParts& parts,
                                    const std::shared_ptr<RunnerBoard>& runners,
                                    WorkerPlacement placement, const MetricsActor& metrics) {
  std::vector<Replica> replicas(parts.replicas.size());
  for (int index = 0; Replica & replica : replicas) {
    replica.detokenizer = spawn_detokenizer(system, parts, metrics);
    replica.workers = spawn_workers(system, runners, index,
                                    static_cast<int>(parts.replicas[index].size()), placement);
    replica.scheduler =
        spawn_scheduler(system, parts, index++, replica.workers, replica.detokenizer);
  }
  return replicas;
}

}  // namespace

Pipeline::Pipeline(caf::actor_system& system, const EngineParts& parts, WorkerPlacement placement,
                   std::function<void(const std::string&)> on_exit)
    : system_(system),
      runners_(std::make_shared<RunnerBoard>(parts.replicas)),
      metrics_(spawn_metrics(system, parts)) {
  const std::vector<Replica> replicas =
      spawn_replicas(system, parts, runners_, placement, metrics_);
  const std::vector<PreparerActor> preparers = spawn_preparers(system, parts);
  intake_ = spawn_intake(system, parts, preparers, replicas, metrics_);
  const auto enlist = [this](Role role, const auto& actor) {
    cast_.push_back({role, caf::actor_cast<caf::actor>(actor)});
  };
  enlist(Role::intake, intake_);
  for (const PreparerActor& preparer : preparers) enlist(Role::preparer, preparer);
  for (const Replica& replica : replicas) {
    enlist(Role::scheduler, replica.scheduler);
    for (const WorkerActor& worker : replica.workers) enlist(Role::worker, worker);
    enlist(Role::detokenizer, replica.detokenizer);
  }
  enlist(Role::metrics, metrics_);
  enlist(Role::supervisor, spawn_supervisor(system, parts, cast_, runners_, std::move(on_exit)));
}

Pipeline::~Pipeline() {
  halt([] {});
  caf::anon_send_exit(metrics_, caf::exit_reason::kill);
}

RequestId Pipeline::submit(Request request, RequestCallbacks callbacks,
                           RejectionRecord if_rejected) {
  const RequestId id{++next_id_};
  if (!request.arrival) request.arrival = system_.clock().now();
  if (request.id.empty()) request.id = std::to_string(static_cast<std::uint64_t>(id));
  if (if_rejected.id.empty()) if_rejected.id = request.id;
  if_rejected.tenant = request.tenant;
  caf::anon_send(intake_,
                 message::Submit{.id = id,
                                 .request = std::make_shared<Request>(std::move(request)),
                                 .requester = std::make_shared<Requester>(std::move(callbacks)),
                                 .if_rejected = std::move(if_rejected)});
  return id;
}

void Pipeline::cancel(RequestId id) const {
  caf::anon_send(intake_, message::Cancel{id});
}

void Pipeline::lose_reply(RequestId id, const std::string& cause) const {
  // Sent from inside `on_outputs`, this one precedes the report of those outputs, which may be the
  // last. Intake's copy is for a request that the metrics actor does not know yet.
  caf::anon_send(metrics_, message::ReplyLost{id, cause});
  caf::anon_send(intake_, message::ReplyLost{id, cause});
}

void Pipeline::tokenize(Prompt prompt, TokenizeCallback callback) const {
  RequestCallbacks callbacks{
      .on_accepted = [callback](const PromptTokens& prompts) { callback(*prompts[0]); },
      .on_rejected = std::move(callback)};
  caf::anon_send(intake_, message::Tokenize{std::make_shared<const Prompt>(std::move(prompt)),
                                            std::make_shared<Requester>(std::move(callbacks))});
}

void Pipeline::reset_prefix_cache() const {
  caf::anon_send(intake_, message::ResetPrefixCache{});
}

void Pipeline::pause(const PauseOrder& order, std::function<void()> on_paused) const {
  Receipt receipt(nullptr, [on_paused = std::move(on_paused)](void*) { on_paused(); });
  caf::anon_send(intake_, message::Pause{order, std::move(receipt)});
}

void Pipeline::resume() const {
  caf::anon_send(intake_, message::Resume{});
}

void Pipeline::replace_runners(std::vector<Ranks> replicas) const {
  runners_->exchange(std::move(replicas));
}

void Pipeline::set_weights(std::shared_ptr<const WeightsVersion> weights) const {
  caf::anon_send(intake_, message::NameWeights{std::move(weights)});
}

void Pipeline::abort_requests(std::vector<std::string> names,
                              std::function<void(int)> on_aborted) const {
  std::ranges::sort(names);
  const auto report = [on_aborted = std::move(on_aborted)](std::atomic<int>* count) {
    guarded_call("on_aborted", on_aborted, std::unique_ptr<std::atomic<int>>(count)->load());
  };
  caf::anon_send(intake_, message::AbortRequests{
                              std::make_shared<const std::vector<std::string>>(std::move(names)),
                              {new std::atomic<int>(0), report}});
}

void Pipeline::read_stats(StatsReader read) const {
  caf::anon_send(metrics_, message::ReadStats{std::move(read)});
}

void Pipeline::scrape(std::function<void(MetricsSnapshot)> on_snapshot) const {
  read_stats([on_snapshot = std::move(on_snapshot)](StatsHub& hub, TimePoint now) {
    on_snapshot(hub.snapshot(now, [](std::string_view) { return true; }));
  });
}

void Pipeline::list_requests(std::function<void(RecordList)> on_records) const {
  read_stats([on_records = std::move(on_records)](const StatsHub& hub, TimePoint) {
    on_records(hub.recent_requests());
  });
}

void Pipeline::count_rejection(RejectionRecord record) const {
  caf::anon_send(metrics_, message::CountRejection{std::move(record)});
}

void Pipeline::count_http_reply(HttpReplyEvent reply) const {
  caf::anon_send(metrics_, message::CountHttpReply{std::move(reply)});
}

void Pipeline::drain(std::function<void()> on_drained) const {
  caf::anon_send(intake_, message::Drain{std::move(on_drained)});
}

void Pipeline::halt(std::function<void()> on_halted) const {
  caf::anon_send(cast_.back().actor, caf::exit_msg{nullptr, failure(halt_cause)});
  // Until intake has gone, it may still open a request that the metrics actor does not know of.
  intake_->attach_functor([metrics = metrics_, on_halted = std::move(on_halted)] {
    caf::anon_send(metrics, message::Drain{on_halted});
  });
}

}  // namespace troupe
