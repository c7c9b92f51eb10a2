// Intake: refuses what is invalid, over the queue's limit or sure to be late, has the rest
// prepared, and opens it on a replica.

#include <deque>
#include <random>
#include <unordered_map>
#include <variant>

#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <fmt/core.h>

#include "actors/failure.hpp"
#include "actors/spawn.hpp"
#include "core/http_status.hpp"
#include "core/intake/outlook.hpp"
#include "core/intake/queue_policy.hpp"
#include "core/intake/replica_router.hpp"
#include "model/lora/registry.hpp"
#include "text/grammar/compiler.hpp"

namespace troupe {
namespace {

class Intake : public IntakeActor::base {
 public:
  Intake(caf::actor_config& config, const EngineParts& parts, std::vector<Replica> replicas,
         MetricsActor metrics, std::vector<PreparerActor> preparers)
      : IntakeActor::base(config),
        policy_(parts.policy),
        adapters_(parts.adapters),
        max_loras_(parts.scheduler.max_loras),
        queue_(parts.queue, parts.scheduler.policy == SchedulingPolicy::fair),
        can_expire_(parts.scheduler.max_queue_time.has_value()),
        seeds_(parts.seed),
        router_(static_cast<int>(replicas.size()), parts.scheduler),
        outlooks_(replicas.size(), Outlook(parts.scheduler)),
        replicas_(std::move(replicas)),
        metrics_(std::move(metrics)),
        preparers_(std::move(preparers)) {
    exit_on_exception(*this, Role::intake);
  }

  behavior_type make_behavior() override {
    return {
        [this](const message::Submit& submit) { take(submit); },
        [this](const message::Tokenize& tokenize) { take(tokenize); },
        [this](const message::Cancel& cancel) { abort(cancel.id); },
        [this](const message::ReplyLost& loss) { take(loss); },
        [this](const message::QueueChanged& queue) {
          queue_.update(queue.change);
          router_.update(queue.replica, queue.change);
          outlooks_.at(queue.replica).update(queue.change);
        },
        [this](message::ResetPrefixCache reset) {
          router_.forget_prefixes();
          tell_schedulers(reset);
        },
        [this](const message::Pause& pause) { take(pause); },
        [this](message::Resume resume) {
          is_refusing_ = false;
          tell_schedulers(resume);
        },
        [this](const message::NameWeights& name) { tell_schedulers(name); },
        [this](const message::AbortRequests& abort) { take(abort); },
        [this](const message::Drain& drain) {
          is_draining_ = true;
          drains_.push_back(drain);
          pass_on_drains();
        },
    };
  }

  void on_exit() override {
    for (const auto& [id, request] : std::exchange(preparing_, {}))
      request.requester->reject(Requester::engine_stopped());
    slow_.clear();
    drains_.clear();
  }

 private:
  /// A replica, or why none takes the request.
  using Placement = std::variant<int, RequestError>;

  struct Preparing {
    std::shared_ptr<Requester> requester;
    std::string name;
    std::int64_t num_bytes = 0;
    bool is_cancelled = false;
    std::optional<message::ReplyLost> loss;
  };

  void take(message::Submit submit) {
    Request& request = *submit.request;
    std::int64_t num_bytes = 0;
    for (const Prompt& prompt : request.prompts) num_bytes += prompt.size_bytes();
    if (request.structured_output) num_bytes += size_bytes(*request.structured_output);
    try {
      validate(request, policy_);
      require_open(request);
      queue_.add_request(submit.id, request, num_bytes);
      preparing_[submit.id] = {submit.requester, request.id, num_bytes};
    } catch (const RequestError& error) {
      reject(submit, error);
      return;
    }
    send(metrics_, message::CountArrival{submit.id, static_cast<int>(request.num_choices())});
    // Below 2^53, so that a receipt survives JavaScript and jq.
    if (!request.seed) request.seed = static_cast<std::int64_t>(seeds_() >> 12);
    submit.queued = clock().now();
    prepare(lane_for(num_bytes), submit, [this, submit](const message::Prepared& prepared) {
      if (!prepared.is_slow) return conclude(submit, prepared);
      slow_.push_back(submit);
      if (slow_.size() == 1) prepare_next_slow();
    });
  }

  void require_open(const Request& request) const {
    if (request.replica && (*request.replica < 0 || *request.replica >= std::ssize(replicas_))) {
      throw RequestError("data_parallel_rank",
                         fmt::format("the data-parallel rank must be from 0 to {}, got {}",
                                     replicas_.size() - 1, *request.replica));
    }
    if (request.adapter && adapters_ && !adapters_->owns(*request.adapter))
      throw RequestError("model", "the adapter was loaded by another engine");
    if (request.adapter && max_loras_ == 0)
      throw RequestError("model", "adapters need --enable-lora");
    if (is_draining_)
      throw RequestError("", "the engine is shutting down", RejectReason::unavailable);
    if (is_refusing_)
      throw RequestError("", "the engine is paused; try again later", RejectReason::unavailable);
  }

  void take(const message::Tokenize& tokenize) {
    const std::int64_t num_bytes = tokenize.prompt->size_bytes();
    try {
      queue_.add_tokenization(num_bytes);
      prepare(lane_for(num_bytes), tokenize, [this, num_bytes](const message::Prepared&) {
        queue_.remove_tokenization(num_bytes);
      });
    } catch (const RequestError& error) {
      tokenize.requester->reject(error);
    }
  }

  /// Metrics hears of it before any report of the cancellation.
  void take(const message::ReplyLost& loss) {
    if (const auto found = preparing_.find(loss.id); found != preparing_.end()) {
      found->second.loss = loss;
    } else {
      send(metrics_, loss);
    }
    abort(loss.id);
  }

  void take(const message::Pause& pause) {
    is_refusing_ = pause.order.refuses_requests;
    if (pause.order.forgets_kv) router_.forget_prefixes();
    if (pause.order.mode == PauseMode::abort) {
      for (auto& [id, request] : preparing_) request.is_cancelled = true;
    }
    tell_schedulers(pause);
  }

  void take(const message::AbortRequests& abort) {
    for (auto& [id, request] : preparing_) {
      if (abort.covers(request.name) && !std::exchange(request.is_cancelled, true))
        ++*abort.num_aborted;
    }
    tell_schedulers(abort);
  }

  template <class Message>
  void tell_schedulers(const Message& message) {
    for (const Replica& replica : replicas_) send(replica.scheduler, message);
  }

  static PreparerLane lane_for(std::int64_t num_bytes) {
    return QueuePolicy::is_large(num_bytes) ? PreparerLane::large_prompts
                                            : PreparerLane::small_prompts;
  }

  template <class Job, class Then>
  void prepare(PreparerLane lane, const Job& job, Then then) {
    // An error means that the preparer has died. The supervisor will give the cause.
    request(preparers_[static_cast<std::size_t>(lane)], caf::infinite, job)
        .then(std::move(then), [](const caf::error&) {});
  }

  /// They go one at a time, so that one whose sender has left meanwhile is not compiled.
  void prepare_next_slow() {
    message::Submit job = slow_.front();
    job.is_cancelled = preparing_.at(job.id).is_cancelled;
    prepare(PreparerLane::slow_grammars, job, [this, job](const message::Prepared& prepared) {
      slow_.pop_front();
      if (!slow_.empty()) prepare_next_slow();
      conclude(job, prepared);
    });
  }

  void conclude(const message::Submit& submit, const message::Prepared& prepared) {
    const Preparing request = std::move(preparing_.extract(submit.id).mapped());
    queue_.remove_backlog(request.num_bytes);
    const Placement place = prepared.error ? *prepared.error : enqueue(*prepared.accepted);
    if (const auto* error = std::get_if<RequestError>(&place)) {
      queue_.remove_request(submit.id);
      reject(submit, *error);
    } else {
      open({std::get<int>(place), prepared.accepted, prepared.stops, request.requester,
            request.is_cancelled},
           request.loss);
    }
    pass_on_drains();
  }

  Placement enqueue(const AcceptedRequest& request) {
    try {
      queue_.add_tokens(request);
      return router_.route(request,
                           [&](int replica) { outlooks_[replica].add(request, clock().now()); });
    } catch (const RequestError& error) {
      return error;
    }
  }

  void open(const message::Open& open, const std::optional<message::ReplyLost>& loss) {
    PromptTokens prompts;
    for (const AcceptedPrompt& prompt : open.request->prompts) prompts.push_back(prompt.tokens);
    if (can_expire_) {
      open.requester->accept_once_started(std::move(prompts));
    } else {
      open.requester->accept(std::move(prompts));
    }
    send(metrics_, open);
    if (loss) send(metrics_, *loss);
    send(replicas_[open.replica].detokenizer, open);
    send(replicas_[open.replica].scheduler, open);
  }

  void abort(RequestId id) {
    if (const auto found = preparing_.find(id); found != preparing_.end()) {
      found->second.is_cancelled = true;
      return;
    }
    // Those that do not have it ignore it, which spares a table of where every request is.
    tell_schedulers(message::Cancel{id});
  }

  void reject(const message::Submit& submit, const RequestError& error) {
    RejectionRecord record = submit.if_rejected;
    record.reason = error.reason();
    record.field = error.field();
    record.limit = error.limit;
    if (!record.route.empty()) record.status = http_status_of(error.reason());
    send(metrics_, message::CountRejection{std::move(record), submit.id});
    submit.requester->reject(error);
  }

  /// Metrics knows when the last request ends, once it knows them all.
  void pass_on_drains() {
    if (!preparing_.empty()) return;
    for (const message::Drain& drain : std::exchange(drains_, {})) send(metrics_, drain);
  }

  RequestPolicy policy_;
  std::shared_ptr<const AdapterRegistry> adapters_;  ///< May be null.
  int max_loras_;
  QueuePolicy queue_;
  bool can_expire_;
  std::mt19937_64 seeds_;
  ReplicaRouter router_;
  std::vector<Outlook> outlooks_;  ///< By replica.
  std::vector<Replica> replicas_;
  MetricsActor metrics_;
  std::vector<PreparerActor> preparers_;  ///< By lane.
  std::unordered_map<RequestId, Preparing> preparing_;
  std::deque<message::Submit> slow_;  ///< Those with slow grammars. The first is being compiled.
  bool is_refusing_ = false;          ///< For a pause.
  bool is_draining_ = false;
  std::vector<message::Drain> drains_;
};

}  // namespace

IntakeActor spawn_intake(caf::actor_system& system, const EngineParts& parts,
                         const std::vector<PreparerActor>& preparers,
                         const std::vector<Replica>& replicas, const MetricsActor& metrics) {
  return system.spawn<Intake>(parts, replicas, metrics, preparers);
}

}  // namespace troupe
