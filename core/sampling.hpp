// How a choice's tokens are drawn.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/ids.hpp"

namespace troupe {

class Grammar;

/// What is reported as a token's logprob. "Processed" is after all that shapes the draw.
enum class LogprobsMode : std::uint8_t {
  raw_logprobs,
  raw_logits,
  processed_logprobs,
  processed_logits,
};

/// Once `max_tokens` have followed a `start` with no `end`, the next ones are `end`. Those in the
/// prompt count too.
struct ThinkingBudget {
  int max_tokens = 0;
  std::vector<TokenId> start;
  std::vector<TokenId> end;
};

/// A request's sampling rules, validated and with the model's defaults filled in. They apply in
/// this order: raw logprobs, masks, bias, penalties, temperature, min-p, top-k, top-p, draw.
struct SamplingRules {
  float temperature = 1;  ///< 0 takes the likeliest token.
  float top_p = 1;
  int top_k = 0;  ///< 0 is off.
  float min_p = 0;
  float repetition_penalty = 1;  ///< Over the prompt and the output.
  float presence_penalty = 0;    ///< Over the output.
  float frequency_penalty = 0;   ///< Over the output.
  std::vector<std::pair<TokenId, float>> logit_bias;
  std::vector<TokenId> allowed_tokens;  ///< Empty allows all.
  std::vector<TokenId> end_tokens;      ///< Sorted. Each ends a choice; banned before `min_tokens`.
  std::shared_ptr<const Grammar> grammar;  ///< Null leaves the text free.
  int min_tokens = 0;
  std::optional<int> logprobs;         ///< Alternatives to report per output token; unset for none.
  std::optional<int> prompt_logprobs;  ///< The same for the prompt's tokens.
  LogprobsMode logprobs_mode = LogprobsMode::raw_logprobs;
  std::vector<TokenId> logprob_tokens;  ///< Unless empty, they are the alternatives, in this order.
  /// The last token of each is banned where the output ends in the others.
  std::vector<std::vector<TokenId>> bad_words;
  std::optional<ThinkingBudget> thinking_budget;
};

}  // namespace troupe
