// What a device needs to turn logits into tokens. It holds no state: the worker keeps that.
#pragma once

#include <cstdint>
#include <span>

#include "core/ids.hpp"
#include "core/sampling.hpp"

namespace troupe {

/// A change to one token's logit x: add `bias`; if `repeated`, divide a positive x by the task's
/// repetition penalty and multiply a negative one; subtract `penalty`.
struct LogitEdit {
  TokenId token = 0;
  float bias = 0;  ///< Minus infinity bans the token.
  float penalty = 0;
  bool repeated = false;
};

/// One token to draw or to score. Its result depends on this and on its row of logits alone.
struct SampleTask {
  std::int32_t row = 0;       ///< Of the logits. Several tasks may share one.
  TokenId forced = -1;        ///< Unless -1, the token to report instead of drawing one.
  std::int32_t num_top = -1;  ///< Alternatives to report; -1 for no logprobs at all.
  std::int32_t mask = -1;     ///< Which of the job's masks applies; -1 for none.
  std::int32_t first_edit = 0;
  std::int32_t num_edits = 0;  ///< At most one for a token.
  float repetition_penalty = 1;
  float temperature = 1;  ///< 0 takes the largest logit, and the lower id in a tie.
  float min_p = 0;
  std::int32_t top_k = 0;  ///< 0 is off. Exactly k are kept: ties go to the lower id.
  float top_p = 1;         ///< Keeps the fewest likeliest tokens that hold this share of the rest.
  float uniform = 0;       ///< The random number that picks the token, in [0, 1).
  /// Unless -1, the device keeps the token at this place, below `StepLimits::max_segments`.
  std::int32_t keep_at = -1;
  /// Processed logits are those that the draw is made from: edited, divided by a temperature other
  /// than 0, and `min_logprob` for a token that is banned or cut. At 0 nothing is cut.
  LogprobsMode mode = LogprobsMode::raw_logprobs;
  /// Unless -1, the alternatives are `num_top` of the job's `listed`, from here on.
  std::int32_t first_listed = -1;
};

/// A task whose row holds NaN or infinity anywhere gets a dead end, token 0 and no logprobs. One
/// whose tokens are all banned gets token 0.
struct SampleJob {
  std::span<const SampleTask> tasks;
  std::span<const LogitEdit> edits;
  /// [masks, (num_tokens + 31) / 32]. Bit t % 32 of word t / 32 is set if token t is allowed.
  std::span<const std::uint32_t> masks;
  /// Logits past this count belong to no token. They count in the softmax behind logprobs, but are
  /// never drawn or listed as alternatives.
  std::int32_t num_tokens = 0;
  std::span<const TokenId> listed;  ///< Each is below `num_tokens`.
};

}  // namespace troupe
