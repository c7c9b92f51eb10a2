// Every message and every actor's interface.
//
//   sender -> intake <-> preparers
//               |
//           scheduler <-> workers      (these and the detokenizer: once for each replica)
//               |
//          detokenizer -> sender (text)
//               |
//            metrics ---> sender (final record)
//
// A supervisor watches them all. CAF copies messages, so large ones travel as shared pointers.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/replies_to.hpp>
#include <caf/typed_actor.hpp>

#include "actors/pause_order.hpp"
#include "actors/requester.hpp"
#include "core/accepted_request.hpp"
#include "core/queue_change.hpp"
#include "core/report.hpp"
#include "core/request.hpp"
#include "core/step.hpp"
#include "metrics/snapshot.hpp"
#include "metrics/stats_hub.hpp"
#include "text/stop_matcher.hpp"

namespace troupe {

/// Its sender is called back when the last copy goes: every actor that got it has done its part, or
/// has died.
using Receipt = std::shared_ptr<void>;

namespace message {

/// A new request.
struct Submit {
  RequestId id{};
  std::shared_ptr<Request> request;  ///< The preparer takes it apart.
  std::shared_ptr<Requester> requester;
  TimePoint queued;             ///< Set by intake.
  bool is_cancelled = false;    ///< So its grammar need not be compiled.
  RejectionRecord if_rejected;  ///< All that is known of that record beforehand.
};

/// Tokenize a prompt and do no more. The tokens come back as an accepted request's would.
struct Tokenize {
  std::shared_ptr<const Prompt> prompt;
  std::shared_ptr<Requester> requester;
};

/// A preparer has done a job. Where it was given a request, that is accepted, refused or slow.
struct Prepared {
  std::shared_ptr<const AcceptedRequest> accepted;
  std::shared_ptr<const StopStrings> stops;
  std::optional<RequestError> error;
  bool is_slow = false;  ///< Its grammar is for the preparer of slow ones.
};

/// End what is left of a request. Does nothing to one that has ended.
struct Cancel {
  RequestId id{};
};

/// A request's reply cannot be delivered, so what is left of it counts as an error. Intake cancels
/// it too.
struct ReplyLost {
  RequestId id{};
  std::string cause;
};

/// News of a replica's queue, by which intake bounds it and routes.
struct QueueChanged {
  int replica = 0;
  QueueChange change;
};

/// Forget every cached prefix. It goes through intake, so no later request can overtake it.
struct ResetPrefixCache {};

/// Plan no step until `Resume`. This and the next three go through intake to every scheduler. The
/// receipt goes on to the workers and to metrics once the last step has landed.
struct Pause {
  PauseOrder order;
  Receipt receipt;
};

struct Resume {};

/// Names the weights in the reports from now on.
struct NameWeights {
  std::shared_ptr<const WeightsVersion> weights;
};

struct AbortRequests {
  std::shared_ptr<const std::vector<std::string>> names;  ///< Sorted. None means every request.
  std::shared_ptr<std::atomic<int>> num_aborted;          ///< It is a receipt too.

  bool covers(const std::string& name) const {
    return names->empty() || std::ranges::binary_search(*names, name);
  }
};

/// Refuse new requests, and call back once those in flight have finished.
struct Drain {
  std::function<void()> on_drained;
};

/// An accepted request. Intake sends it to metrics, the detokenizer and the scheduler in that
/// order, so each knows the request before any report names it.
struct Open {
  int replica = 0;
  std::shared_ptr<const AcceptedRequest> request;
  std::shared_ptr<const StopStrings> stops;
  std::shared_ptr<Requester> requester;
  bool is_cancelled = false;  ///< It is opened only to get its final record, and never runs.
};

/// From each rank. Only the result of rank 0 holds tokens.
struct StepDone {
  int rank = 0;
  std::shared_ptr<const StepResult> result;
  Duration duration{};
  TimePoint start;
};

/// Free blocks whose memory may go back to the system.
struct DiscardBlocks {
  std::vector<BlockId> blocks;
  Receipt receipt;
};

/// A worker's reminder to itself to see whether its device has drawn the open step's tokens.
struct CheckStep {};

/// The scheduler's reminder to itself to see whether the worker has stalled.
struct CheckWorker {};

/// The scheduler's reminder to itself to end the requests that have been queued for too long.
struct CheckQueue {};

/// The supervisor's reminder to itself to see whether any other actor has stalled.
struct Probe {};

/// A stop string has ended these choices.
struct StopChoices {
  std::vector<ChoiceId> choices;
};

/// Metrics has counted a step's report, so the scheduler may run one more step ahead.
struct StepCounted {};

/// A request waits for a preparer. `Open` or `CountRejection` follows, unless the engine stops.
struct CountArrival {
  RequestId id{};
  int num_choices = 0;
};

struct CountRejection {
  RejectionRecord record;
  RequestId id{};  ///< Zero if it never reached intake.
};

struct CountHttpReply {
  HttpReplyEvent reply;
};

/// Runs a function on the statistics, between reports. It should copy what it needs, and no more.
struct ReadStats {
  StatsReader read;
};

}  // namespace message

template <class... Messages>
using ActorOf = caf::typed_actor<caf::reacts_to<Messages>...>;

using SchedulerActor =
    ActorOf<message::Open, message::Cancel, message::ResetPrefixCache, message::StepDone,
            message::CheckWorker, message::CheckQueue, message::StopChoices, message::StepCounted,
            message::Pause, message::Resume, message::NameWeights, message::AbortRequests>;

namespace message {

/// From the scheduler to rank 0, and from there to the other ranks. Each answers the scheduler.
struct RunStep {
  std::shared_ptr<const StepPlan> plan;
  SchedulerActor scheduler;
};

/// What changed in a step, or without one. It names its scheduler, which hears back.
struct Report {
  int replica = 0;
  std::shared_ptr<const StepReport> report;
  SchedulerActor scheduler;
  Receipt receipt;  ///< Of the order that caused it, if one did.
};

}  // namespace message

using IntakeActor =
    ActorOf<message::Submit, message::Tokenize, message::Cancel, message::ReplyLost,
            message::QueueChanged, message::ResetPrefixCache, message::Drain, message::Pause,
            message::Resume, message::NameWeights, message::AbortRequests>;

using PreparerActor = caf::typed_actor<caf::replies_to<message::Submit>::with<message::Prepared>,
                                       caf::replies_to<message::Tokenize>::with<message::Prepared>>;

using WorkerActor = ActorOf<message::RunStep, message::DiscardBlocks, message::CheckStep>;

using DetokenizerActor = ActorOf<message::Open, message::Report>;

using MetricsActor = ActorOf<message::Open, message::Report, message::ReplyLost, message::Drain,
                             message::CountArrival, message::CountRejection,
                             message::CountHttpReply, message::ReadStats>;

}  // namespace troupe

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::Submit)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::Tokenize)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::Prepared)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::Cancel)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::ReplyLost)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::QueueChanged)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::ResetPrefixCache)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::Pause)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::Resume)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::NameWeights)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::AbortRequests)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::Drain)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::Open)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::RunStep)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::StepDone)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::DiscardBlocks)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::CheckStep)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::CheckWorker)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::CheckQueue)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::Probe)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::StopChoices)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::StepCounted)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::CountArrival)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::CountRejection)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::CountHttpReply)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::ReadStats)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::message::Report)
