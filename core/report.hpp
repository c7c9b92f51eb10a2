// What the scheduler tells the detokenizer, which passes it on to the metrics actor, and intake.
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
#include "core/step_work.hpp"
#include "core/time.hpp"

namespace troupe {

namespace event {

struct Queued {};

/// Admitted, for the first time or after a preemption.
struct Scheduled {};

struct Preempted {};

/// A step computed positions that the choice had held before a preemption.
struct Recomputed {
  int num_tokens = 0;
};

/// The prompt is in the cache for the first time. What is neither cached nor shared was computed.
struct Prefilled {
  int cached_tokens = 0;  ///< Found from earlier prompts.
  int shared_tokens = 0;  ///< Had from a sibling.
  std::shared_ptr<const std::vector<Logprobs>> prompt_logprobs;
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
  /// The scheduler sets it for Queued, Scheduled and Preempted; the detokenizer for Sampled and
  /// Ended.
  TimePoint time;
  std::variant<event::Queued, event::Scheduled, event::Preempted, event::Recomputed,
               event::Prefilled, event::Sampled, event::Ended>
      what;
};

/// What belongs to the replica rather than to any one choice.
struct StepTotals {
  std::optional<StepWork> step;  ///< Unset where a change came without a step.
  int prefix_query_tokens = 0;
  int prefix_hit_tokens = 0;
  int discarded_tokens = 0;  ///< Sampled for a choice that had already ended.
  KvUsage kv;
  bool short_of_kv = false;  ///< What waits, waits for blocks rather than for a slot.
};

/// All that has changed since the report before.
struct StepReport {
  std::vector<ChoiceEvent> events;  ///< In the order in which they happened.
  StepTotals totals;
};

/// What intake needs to know to bound the queue and to pick a replica.
struct QueueChange {
  int num_dequeued = 0;  ///< Choices that have left the queue for the first time.
  int num_ended = 0;
  bool is_short_of_kv = false;
  std::int64_t num_dequeued_tokens = 0;  ///< A prompt leaves with the first of its choices.
};

}  // namespace troupe
