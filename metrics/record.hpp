// The final account of a request and of each of its choices. It holds no prompt or output text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "core/finish_reason.hpp"
#include "core/time.hpp"
#include "metrics/account.hpp"
#include "metrics/timeline.hpp"

namespace troupe {

/// One version of the weights wrote a choice's output from this token on.
struct WeightsSpan {
  std::string version;
  int first_token = 0;

  bool operator==(const WeightsSpan&) const = default;
};

struct ChoiceRecord {
  int index = 0;
  FinishReason finish_reason = FinishReason::stop;
  Timeline timeline;
  int max_tokens = 0;
  int prompt_tokens = 0;
  int cached_tokens = 0;         ///< Of those, found from earlier prompts.
  int shared_prompt_tokens = 0;  ///< Of those, had from a sibling.
  bool is_corrupted = false;     ///< It ended as an error because its logits were not finite.
  Breakdown breakdown;
  /// As the `seed` of a request for this choice alone, it gives the same tokens again.
  std::int64_t seed = 0;
  int stored_tokens = 0;             ///< Of the prompt, newly put in the prefix cache.
  std::vector<WeightsSpan> weights;  ///< Empty until its prompt has been read.
  DraftCounts drafts;
  std::vector<DraftCheck> draft_checks;  ///< Each step, if the engine was told to keep them.
};

/// Where the fault lies when an accepted request ends as an error. Of several, the last counts.
enum class ErrorCause : std::uint8_t {
  constraint,  ///< Its structured output could not be completed.
  reply,       ///< Its reply was too large to hold, or was not read.
  server,
};

constexpr std::string_view name_of(ErrorCause cause) {
  if (cause == ErrorCause::constraint) return "constraint";
  return cause == ErrorCause::reply ? "reply" : "server";
}

struct RequestRecord {
  std::string id;           ///< The sender's.
  std::string traceparent;  ///< As the sender gave it: perhaps empty or malformed.
  std::chrono::system_clock::time_point arrival_time;  ///< `timeline.arrival` by the calendar.
  int engine = 0;                                      ///< The replica that served it.
  int n = 1;
  FinishReason outcome = FinishReason::stop;  ///< The worst of the choices'.
  std::string error;                          ///< The cause, where the outcome is an error.
  Timeline timeline;
  std::int64_t prompt_tokens = 0;  ///< Each prompt once.
  std::int64_t cached_tokens = 0;
  std::int64_t shared_prompt_tokens = 0;
  Duration straggler_time{};  ///< From the first choice's finish to the last one's.
  std::vector<ChoiceRecord> choices;
  std::string tenant;      ///< Empty if the request named none, as on a server without API keys.
  std::string tracestate;  ///< As the sender gave it, up to 512 bytes of whole entries.
  float temperature = 1;   ///< The request's own, or else the model's. So is `top_p`.
  float top_p = 1;
  std::optional<ErrorCause> error_cause;  ///< Set where the outcome is an error.
  Breakdown breakdown;                    ///< That of the choice that finished last.
  std::vector<Delay> delayed_by;          ///< Up to three, the costliest first.
  std::vector<Straggler> stragglers;      ///< One for each prompt, if `n` is above 1.
  WorkTokens work;
  Bill bill;
  std::string system_fingerprint;
  std::int64_t stored_tokens = 0;
  std::string adapter;       ///< Empty for the base model.
  int max_draft_tokens = 0;  ///< In one step. 0 if the engine does not speculate.
  DraftCounts drafts;
};

/// A request that was refused before it was queued. The error's words are left out, since they may
/// quote a prompt.
struct RejectionRecord {
  RejectReason reason = RejectReason::invalid;
  std::string id;
  std::string route;  ///< Empty, and `status` 0, if it did not come by HTTP.
  int status = 0;
  std::string field;   ///< The one at fault, or empty.
  std::string tenant;  ///< Empty if it had no valid key, or needed none.
  QueueLimit limit = QueueLimit::none;
};

}  // namespace troupe
