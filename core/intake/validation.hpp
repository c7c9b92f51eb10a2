// Checks a request against the limits, and fills in the model's defaults.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/accepted_request.hpp"
#include "core/request.hpp"
#include "core/request_limits.hpp"
#include "core/sampling.hpp"

namespace troupe {

inline constexpr double min_tenant_weight = 0.001;
inline constexpr double max_tenant_weight = 1000;

/// What a request is checked against.
struct RequestPolicy {
  RequestLimits limits;
  int max_model_len = 0;
  int num_tokens = 0;  ///< Valid token ids are below this.
  /// Its temperature, top_p, top_k, min_p and penalties stand in for unset fields, and its end
  /// tokens are the model's.
  SamplingRules defaults;
  std::optional<int> default_max_tokens;
  std::optional<int> max_output_tokens;  ///< A ceiling that no request can lift.
  bool skips_special_tokens = true;      ///< By default.
  std::optional<PoolingOffer> pooling;   ///< Unset if the model generates.
};

// Each of these throws a RequestError that names the field, the value and the limit.

/// Checks all that can be checked before tokenizing.
void validate(const Request& request, const RequestPolicy& policy);

void validate_num_choices(std::int64_t count, const RequestLimits& limits);
void validate_num_stop_strings(std::int64_t count, const RequestLimits& limits);
void validate_num_stop_token_ids(std::int64_t count, const RequestLimits& limits);
void validate_num_logit_biases(std::int64_t count, const RequestLimits& limits);
void validate_num_bad_words(std::int64_t count);
void validate_num_alternatives(std::string_view field, std::optional<int> count,
                               const RequestLimits& limits);
void validate_token_ids(std::string_view field, std::span<const TokenId> tokens, int num_tokens);

/// Gives a prompt as tokens. It may refuse one that is sure not to fit, without tokenizing it.
using Encode = std::function<Prompt(const Prompt&, PromptRoom)>;

/// What the fields that hold text come to, by the model's tokenizer.
struct TextRules {
  std::shared_ptr<const Grammar> grammar;
  std::vector<std::vector<TokenId>> bad_words;
  std::optional<ThinkingBudget> thinking_budget;
  std::shared_ptr<const std::vector<TokenId>> prediction;
};

/// Replaces each prompt of a validated request by its tokens, truncated if asked, and checks that
/// they fit.
void encode_prompts(Request& request, const Encode& encode, const RequestPolicy& policy);

/// Takes a request that has its tokens, arrival and seed.
AcceptedRequest accept(RequestId id, Request request, const RequestPolicy& policy,
                       TextRules from_text = {});

/// By the request's own field, or else by the model's default.
bool skips_special_tokens(const Request& request, const RequestPolicy& policy);

}  // namespace troupe
