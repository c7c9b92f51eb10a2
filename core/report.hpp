// What the scheduler tells the detokenizer, which passes it on to the metrics actor.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/finish_reason.hpp"
#include "core/ids.hpp"
#include "core/logprobs.hpp"
#include "core/pooling.hpp"
#include "core/step_work.hpp"
#include "core/time.hpp"

namespace troupe {

struct CostRates;

namespace event {

struct Queued {};

/// Admitted, for the first time or again.
struct Scheduled {};

struct Preempted {};

/// It gives up its slot and keeps its blocks, so it waits, but has nothing to compute again.
struct Yielded {};

/// A step computed positions that the choice had held before a preemption.
struct Recomputed {
  int num_tokens = 0;
};

/// The prompt is in the cache for the first time. What is neither cached nor shared was computed.
struct Prefilled {
  int cached_tokens = 0;  ///< Found from earlier prompts.
  int shared_tokens = 0;  ///< Had from a sibling.
  std::shared_ptr<const std::vector<Logprobs>> prompt_logprobs;
  int stored_tokens = 0;  ///< Newly put in the prefix cache.
  std::shared_ptr<const Pooled> pooled;
};

/// A step has checked drafts. The Sampled events of its run come next, with none between.
struct Verified {
  int num_drafted = 0;
  int num_accepted = 0;
};

struct Sampled {
  TokenId token = 0;
  std::optional<Logprobs> logprobs;
  std::optional<FinishReason> finish_reason;
};

/// The choice ends without a token.
struct Ended {
  FinishReason reason = FinishReason::abort;
  std::string error;          ///< The cause, where the reason is an error.
  bool is_corrupted = false;  ///< The cause is logits that were not finite.
  bool is_stuck = false;      ///< The cause is a grammar that could not go on.
};

}  // namespace event

struct ChoiceEvent {
  ChoiceId choice;
  /// The scheduler sets it for Queued, Scheduled, Preempted and Yielded; the detokenizer for
  /// Sampled and Ended.
  TimePoint time;
  std::variant<event::Queued, event::Scheduled, event::Preempted, event::Recomputed,
               event::Prefilled, event::Sampled, event::Ended, event::Yielded, event::Verified>
      what;
};

/// The rows that a step computes for one choice.
struct StepPart {
  ChoiceId choice;
  int first_position = 0;
  int num_rows = 0;
  int num_recomputed = 0;
  int num_logits = 0;         ///< The rows that are drawn from or scored.
  bool is_prefill = false;    ///< They are of a prompt, or are being computed again.
  bool is_cut_short = false;  ///< More rows were ready than the step had room for.
  int num_drafts = 0;         ///< Of its rows, the last so many.
};

/// A request's choices are mostly neighbours here, but need not be.
using StepParts = std::vector<StepPart>;

/// Blocks, with a shared one divided among its owners. In fixed point, so that changes cancel.
using KvShare = std::int64_t;
inline constexpr KvShare whole_block = KvShare{1} << 32;

struct KvShareChange {
  RequestId request{};
  KvShare growth = 0;
};

/// The life of a block that has been evicted from the prefix cache.
struct BlockStay {
  Duration lifetime{};
  Duration idle_time{};
  std::vector<Duration> reuse_gaps;
};

/// One load of the model's weights.
struct WeightsVersion {
  std::string name = "default";
  std::string fingerprint;
};

/// What belongs to the replica rather than to any one choice.
struct StepTotals {
  std::optional<StepWork> step;  ///< Unset where a change came without a step.
  int prefix_query_tokens = 0;
  int prefix_hit_tokens = 0;
  int discarded_tokens = 0;  ///< Sampled for a choice that had already ended.
  KvUsage kv;
  bool short_of_kv = false;     ///< What waits, waits for blocks rather than for a slot.
  bool short_of_slots = false;  ///< Even if some are free, they are not for what waits.

  TimePoint time;  ///< When the scheduler made the report.
  /// The steps that went to the worker after `step` had landed. They land in this order.
  std::vector<std::shared_ptr<const StepParts>> planned;
  std::shared_ptr<const CostRates> rates;  ///< Set with `step`, and fitted to it too.
  std::vector<KvShareChange> kv_shares;
  std::vector<RequestId> retired;  ///< They hold nothing, and no later report names them.
  std::vector<BlockStay> evicted;  ///< Those of the blocks that were sampled.

  /// Those that ran `step`, or that now serve. Null is those of the start.
  std::shared_ptr<const WeightsVersion> weights;
  std::optional<int> sleep_level;  ///< Unset while awake.
  int num_deferred = 0;            ///< Choices that wait for room for their adapter.
};

/// All that has changed since the report before.
struct StepReport {
  std::vector<ChoiceEvent> events;  ///< In the order in which they happened.
  StepTotals totals;
};

}  // namespace troupe
