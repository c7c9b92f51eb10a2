// What the engine tells those who log its statistics.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/pooling.hpp"
#include "core/step_work.hpp"
#include "core/time.hpp"
#include "metrics/record.hpp"

namespace troupe {

class CostModel;
struct ModelWork;

/// A request is within its objectives if it completed and every choice met each one that is set.
struct ServiceObjectives {
  std::optional<Duration> time_to_first_token;  ///< From arrival.
  std::optional<Duration> time_per_output_token;
};

/// The engine's configuration, as it stands once the model is loaded.
struct EngineInfo {
  std::string model_name;
  std::string version;
  std::string device;
  int tensor_parallel_size = 1;
  int data_parallel_size = 1;  ///< The slots, budget and blocks below are those of each replica.
  int max_model_len = 0;
  int max_num_seqs = 0;
  int max_num_batched_tokens = 0;
  int block_size = 0;
  int num_blocks = 0;
  std::string kv_cache_dtype;
  bool enable_prefix_caching = false;
  bool has_chat_template = false;
  ServiceObjectives objectives;
  std::optional<int> num_gpu_blocks_override;  ///< Set if that option sized the KV cache.
  std::string admission_policy;
  std::string scheduling_policy;
  /// The blocks that `block_size` tokens take, on average, in a sequence of `max_model_len`. It is
  /// 1 unless the model has windows, recurrent state or layers of different shapes.
  double blocks_per_row = 1;
  /// Covers all that can change a token, other than the request and its seed.
  std::string system_fingerprint;
  double gpu_memory_utilization = 0;
  std::optional<std::int64_t> kv_cache_memory_bytes;  ///< Set if that option was given.
  std::optional<int> sliding_window;                  ///< Set if some layer has one.
  std::shared_ptr<const ModelWork> model_work;        ///< Null without `enable_mfu_metrics`.
  std::shared_ptr<const CostModel> first_costs;       ///< As measured at the start. May be null.
  int max_draft_tokens = 0;         ///< For a choice in one step. 0 if it does not speculate.
  bool keeps_draft_checks = false;  ///< Whether records list each step that checked drafts.
  int max_loras = 0;                ///< Adapters in one step. 0 if it serves none.
  /// Each that the model could use on a GPU, and whether it serves.
  std::map<std::string, bool> fast_paths;
  std::optional<PoolingOffer> pooling;  ///< Unset if the model generates.

  /// How many times `block_size` tokens the KV cache holds, in sequences of that length. The addend
  /// keeps a whole quotient from rounding down.
  std::int64_t kv_cache_rows() const {
    return static_cast<std::int64_t>(num_blocks / blocks_per_row + 1e-6);
  }
  std::int64_t kv_cache_tokens() const { return kv_cache_rows() * block_size; }
};

/// A replica's state at one moment. All but `requests_in_flight` count choices.
struct Gauges {
  int requests_in_flight = 0;
  int running = 0;
  int waiting = 0;         ///< The preempted among them.
  int preempted = 0;       ///< And not yet resumed.
  int waiting_for_kv = 0;  ///< Never scheduled, and held back by blocks rather than by slots.
  KvUsage kv;
  /// Of `waiting`, those whose prompts are still to be tokenized. Replica 0 counts them all.
  int waiting_for_intake = 0;
  /// When the choice that has waited longest began to. Unset if none waits.
  std::optional<TimePoint> waiting_since;
  int deferred = 0;                ///< Of `waiting`, those that wait for room for their adapter.
  std::optional<int> sleep_level;  ///< Unset while awake.

  Gauges& operator+=(const Gauges& other) {
    requests_in_flight += other.requests_in_flight;
    running += other.running;
    waiting += other.waiting;
    preempted += other.preempted;
    waiting_for_kv += other.waiting_for_kv;
    waiting_for_intake += other.waiting_for_intake;
    deferred += other.deferred;
    if (other.sleep_level) sleep_level = other.sleep_level;
    if (other.waiting_since && (!waiting_since || *other.waiting_since < *waiting_since))
      waiting_since = other.waiting_since;
    kv = {kv.used + other.kv.used, kv.cached + other.kv.cached, kv.free + other.kv.free};
    return *this;
  }
};

/// What leads from a sample back to its request.
struct RequestName {
  std::string id;
  std::string tenant;
  std::string traceparent;
  TimePoint arrival;  ///< As in its record. Ids may repeat.
};

/// The intervals that ended in one step.
struct StepSamples {
  std::vector<Duration> arrival_to_first_token;
  std::vector<Duration> itl;             ///< Each gap between two tokens of a choice.
  std::vector<Duration> preempted_time;  ///< Each stall.
  /// With `kv_cache_metrics`, for each sampled block that was evicted: the time since it was
  /// allocated, the time since its last use, and the gaps among its last uses.
  std::vector<Duration> block_lifetime;
  std::vector<Duration> block_idle_time;
  std::vector<Duration> block_reuse_gap;
  std::vector<RequestName> first_token_senders;  ///< One for each of `arrival_to_first_token`.
  /// The request with the longest of `itl`, if there is any.
  std::optional<RequestName> longest_gap_sender;
};

/// What a step asked of one rank, worked out from the model's shape.
struct EstimatedWork {
  double flops = 0;
  double read_bytes = 0;
  double write_bytes = 0;
};

/// What changed in one step, or between steps. Counts are increments.
struct StepStats {
  int engine = 0;  ///< The replica that all of this describes.
  TimePoint time;
  Gauges gauges;
  std::optional<StepWork> work;  ///< Unset where a change came without a step.

  std::int64_t prompt_tokens = 0;         ///< Each prompt once, when its request is accepted.
  std::int64_t prefilled_tokens = 0;      ///< Each choice's prompt, when its prefill ends.
  std::int64_t cached_tokens = 0;         ///< Of those, found from earlier prompts.
  std::int64_t shared_prompt_tokens = 0;  ///< Of those, had from a sibling.
  int output_tokens = 0;
  int discarded_tokens = 0;
  int prefix_query_tokens = 0;
  int prefix_hit_tokens = 0;
  int num_preemptions = 0;

  StepSamples samples;

  WorkTokens settled_work;  ///< The positions that got their fate.
  std::vector<TenantUse> tenants;
  double kv_block_seconds = 0;  ///< The blocks in use, times the time for which they were.
  EstimatedWork estimated;      ///< Zero without `enable_mfu_metrics`.
  /// Of the above, what is in no record: steps that were in flight when their request ended.
  WorkTokens late_work;
  Bill late_bill;
  DraftCounts drafts;
};

/// Calls come in order and one at a time. A logger that is added to an engine gets them on a thread
/// of its own, and may block. A call that throws loses its record, and the calls go on.
class StatLogger {
 public:
  virtual ~StatLogger() = default;

  /// Once, before any other call.
  virtual void on_start(const EngineInfo& /*info*/) {}
  virtual void on_step(const StepStats& /*stats*/) {}
  /// Once for each accepted request, after the step that ended it.
  virtual void on_request(const RequestRecord& /*record*/) {}
  /// Once for each refused request, unless `on_rejected_request` is overridden.
  virtual void on_rejection(RejectReason /*reason*/) {}

  /// The time to send on what is buffered: after each batch of records, at least once a second
  /// without any, and last of all. If it throws, the records since the last flush count as lost.
  virtual void flush() {}

  /// Once for each refused request, for a logger that wants more than the reason.
  virtual void on_rejected_request(const RejectionRecord& record) { on_rejection(record.reason); }
};

}  // namespace troupe
