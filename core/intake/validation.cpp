#include "core/intake/validation.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <string>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/intake/task_checks.hpp"

namespace troupe {
namespace {

constexpr double max_float = std::numeric_limits<float>::max();
constexpr std::size_t max_id_bytes = 256;
/// As in vLLM. The worker goes through each list for every token.
constexpr int max_logprob_tokens = 128;
constexpr int max_bad_words = 128;

/// W3C asks that 512 bytes of a `tracestate` be passed on, and that no entry be cut.
std::string leading_entries(const std::string& tracestate) {
  constexpr std::size_t max_bytes = 512;
  if (tracestate.size() <= max_bytes) return tracestate;
  const std::size_t end = tracestate.rfind(',', max_bytes);
  return tracestate.substr(0, end == std::string::npos ? 0 : end);
}

template <class Number>
void require(bool holds, std::string_view field, Number value, std::string_view rule) {
  if (holds) return;
  throw RequestError(std::string(field), fmt::format("{} must be {}, got {}", field, rule, value));
}

void require_between(std::string_view field, std::optional<double> value, double low, double high) {
  if (!value || (*value >= low && *value <= high)) return;
  require(false, field, *value, fmt::format("between {} and {}", low, high));
}

void require_at_most(std::string_view field, std::int64_t count, int limit, std::string_view flag) {
  if (count <= limit) return;
  require(false, field, count, fmt::format("at most {} tokens long ({})", limit, flag));
}

void validate_counts(const Request& request, const RequestLimits& limits) {
  if (request.prompts.empty()) throw RequestError("prompt", "prompt must not be an empty list");
  require(request.n >= 1, "n", request.n, "at least 1");
  validate_num_choices(request.num_choices(), limits);
  if (request.max_tokens) {
    require(*request.max_tokens >= 0, "max_tokens", *request.max_tokens, "at least 0");
  }
  require(request.min_tokens >= 0, "min_tokens", request.min_tokens, "at least 0");
  if (request.logprob_token_ids.empty())
    validate_num_alternatives("logprobs", request.logprobs, limits);
  validate_num_alternatives("prompt_logprobs", request.prompt_logprobs, limits);
  if (const auto count = request.truncate_prompt_tokens) {
    require(*count >= 1 || *count == -1, "truncate_prompt_tokens", *count, "-1 or at least 1");
  }
  if (const auto count = request.thinking_token_budget)
    require(*count >= 0, "thinking_token_budget", *count, "-1 or at least 0");
  validate_num_bad_words(std::ssize(request.bad_words));
  require(request.id.size() <= max_id_bytes, "request_id", request.id.size(),
          fmt::format("at most {} bytes long", max_id_bytes));
}

void validate_sampling(const Request& request) {
  if (const auto value = request.temperature) {
    require(*value >= 0 && *value <= max_float, "temperature", *value, "finite and at least 0");
  }
  if (const auto value = request.top_p) {
    require(*value > 0 && *value <= 1, "top_p", *value, "above 0 and at most 1");
  }
  if (const auto value = request.top_k) require(*value >= -1, "top_k", *value, "at least -1");
  if (const auto value = request.repetition_penalty) {
    require(*value <= max_float && static_cast<float>(*value) > 0, "repetition_penalty", *value,
            "finite and above 0");
  }
  require_between("min_p", request.min_p, 0, 1);
  require_between("presence_penalty", request.presence_penalty, -2, 2);
  require_between("frequency_penalty", request.frequency_penalty, -2, 2);
}

void validate_token_lists(const Request& request, const RequestLimits& limits, int num_tokens) {
  validate_num_logit_biases(std::ssize(request.logit_bias), limits);
  validate_num_stop_token_ids(std::ssize(request.stop_token_ids), limits);
  for (const auto& [token, bias] : request.logit_bias) {
    validate_token_ids("logit_bias", {&token, 1}, num_tokens);
    require(!std::isnan(bias), "logit_bias", bias, "a number");
  }
  validate_token_ids("stop_token_ids", request.stop_token_ids, num_tokens);
  const std::vector<TokenId>& listed = request.logprob_token_ids;
  const int most_listed = std::min(max_logprob_tokens, num_tokens);
  require(std::ssize(listed) <= most_listed, "logprob_token_ids", listed.size(),
          fmt::format("at most {} tokens long", most_listed));
  validate_token_ids("logprob_token_ids", listed, num_tokens);
  if (!request.allowed_token_ids) return;
  if (request.allowed_token_ids->empty()) {
    throw RequestError("allowed_token_ids", "allowed_token_ids must not be an empty list");
  }
  validate_token_ids("allowed_token_ids", *request.allowed_token_ids, num_tokens);
}

void validate_stop_strings(const std::vector<std::string>& stop, const RequestLimits& limits) {
  validate_num_stop_strings(std::ssize(stop), limits);
  for (const std::string& text : stop) {
    require(
        !text.empty() && std::ssize(text) <= limits.max_stop_string_bytes, "stop", text.size(),
        fmt::format("1 to {} bytes long (--max-stop-string-bytes)", limits.max_stop_string_bytes));
  }
}

void sort_unique(std::vector<TokenId>& tokens) {
  std::ranges::sort(tokens);
  tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
  tokens.shrink_to_fit();
}

void require_within_context(const char* field, std::optional<int> count, int max_model_len) {
  if (count.value_or(0) <= max_model_len) return;
  throw RequestError(field,
                     fmt::format("this model's maximum context length is {} tokens "
                                 "(--max-model-len), but {} is {}",
                                 max_model_len, field, *count),
                     RejectReason::too_long);
}

/// The least of the context that the prompt must leave.
int least_output(const Request& request) {
  return request.max_tokens == 0 || request.pooling ? 0 : 1;
}

PromptRoom room_for(const Request& request, int max_model_len) {
  if (!request.truncate_prompt_tokens) return {max_model_len};
  const int fitting = std::max(1, max_model_len - least_output(request));
  return {*request.truncate_prompt_tokens == -1 ? fitting : *request.truncate_prompt_tokens,
          request.truncation_side.value_or(request.pooling ? Side::right : Side::left)};
}

/// The number of tokens that a choice may draw, of a prompt that fits.
int output_limit(const Request& request, std::int64_t prompt_size, const RequestPolicy& policy) {
  if (request.pooling) return 0;
  const int room = static_cast<int>(policy.max_model_len - prompt_size);
  const int usual =
      request.model_defaults.max_tokens ? policy.default_max_tokens.value_or(room) : room;
  return std::min(
      {room, request.max_tokens.value_or(usual), policy.max_output_tokens.value_or(room)});
}

void check_fit(const Request& request, const char* field, std::int64_t prompt_size,
               const RequestPolicy& policy) {
  if (prompt_size == 0) throw RequestError(field, fmt::format("{} has no tokens", field));
  if (const int least = least_output(request); prompt_size + least > policy.max_model_len) {
    throw RequestError(
        field,
        fmt::format("this model's maximum context length is {} tokens (--max-model-len), but the "
                    "request needs {}: {} in the prompt{}",
                    policy.max_model_len, prompt_size + least, prompt_size,
                    least > 0 ? " and at least 1 for the output" : ""),
        RejectReason::too_long);
  }
  const int limit = output_limit(request, prompt_size, policy);
  if (request.min_tokens <= limit) return;
  const char* name = request.max_tokens == limit ? "max_tokens" : "the room for the output";
  require(false, "min_tokens", request.min_tokens, fmt::format("at most {} ({})", name, limit));
}

void check_prompt_logprobs(const AcceptedRequest& request, std::optional<int> num_top,
                           const RequestLimits& limits) {
  if (!num_top) return;
  std::int64_t count = 0;
  for (const AcceptedPrompt& prompt : request.prompts)
    count += std::ssize(*prompt.tokens) * request.n * (*num_top + 1);
  if (count <= limits.max_prompt_logprobs) return;
  throw RequestError("prompt_logprobs",
                     fmt::format("the reply would hold {} prompt logprobs (prompt tokens times n "
                                 "times alternatives + 1); the limit is {} (--max-prompt-logprobs)",
                                 count, limits.max_prompt_logprobs));
}

SamplingRules resolve_rules(const Request& request, const RequestPolicy& policy) {
  SamplingRules rules = policy.defaults;
  rules.temperature = static_cast<float>(request.temperature.value_or(rules.temperature));
  rules.top_p = static_cast<float>(request.top_p.value_or(rules.top_p));
  rules.top_k = std::max(0, request.top_k.value_or(rules.top_k));
  rules.min_p = static_cast<float>(request.min_p.value_or(rules.min_p));
  rules.repetition_penalty =
      static_cast<float>(request.repetition_penalty.value_or(rules.repetition_penalty));
  if (!request.model_defaults.presence_penalty)
    rules.presence_penalty = static_cast<float>(request.presence_penalty);
  if (!request.model_defaults.frequency_penalty)
    rules.frequency_penalty = static_cast<float>(request.frequency_penalty);
  std::map<TokenId, float> biases;
  for (const auto& [token, bias] : request.logit_bias)
    biases.emplace(token, static_cast<float>(std::clamp(bias, -100.0, 100.0)));
  rules.logit_bias.assign(biases.begin(), biases.end());
  rules.allowed_tokens = request.allowed_token_ids.value_or(std::vector<TokenId>{});
  sort_unique(rules.allowed_tokens);
  if (request.ignore_eos) rules.end_tokens.clear();
  rules.end_tokens.insert(rules.end_tokens.end(), request.stop_token_ids.begin(),
                          request.stop_token_ids.end());
  sort_unique(rules.end_tokens);
  rules.min_tokens = request.min_tokens;
  rules.logprob_tokens = request.logprob_token_ids;
  rules.logprobs = rules.logprob_tokens.empty() ? request.logprobs
                                                : static_cast<int>(rules.logprob_tokens.size());
  rules.prompt_logprobs = request.prompt_logprobs;
  const bool must_end = rules.allowed_tokens.empty()
                            ? std::ssize(rules.end_tokens) >= policy.num_tokens
                            : std::ranges::includes(rules.end_tokens, rules.allowed_tokens);
  if (rules.min_tokens > 0 && must_end) {
    throw RequestError("min_tokens",
                       "min_tokens cannot be met: every allowed token ends the choice");
  }
  return rules;
}

}  // namespace

void validate(const Request& request, const RequestPolicy& policy) {
  validate_task(request, policy.pooling);
  validate_counts(request, policy.limits);
  require_within_context("max_tokens", request.max_tokens, policy.max_model_len);
  require_within_context("truncate_prompt_tokens", request.truncate_prompt_tokens,
                         policy.max_model_len);
  validate_sampling(request);
  validate_token_lists(request, policy.limits, policy.num_tokens);
  validate_stop_strings(request.stop, policy.limits);
  if (!(request.tenant_weight >= min_tenant_weight && request.tenant_weight <= max_tenant_weight)) {
    throw RequestError("tenant_weight",
                       fmt::format("tenant_weight must be from {} to {}, got {}", min_tenant_weight,
                                   max_tenant_weight, request.tenant_weight));
  }
}

void validate_num_choices(std::int64_t count, const RequestLimits& limits) {
  if (count <= limits.max_choices) return;
  throw RequestError(
      "n", fmt::format(
               "the request asks for {} choices (prompts times n); the limit is {} (--max-choices)",
               count, limits.max_choices));
}

void validate_num_stop_strings(std::int64_t count, const RequestLimits& limits) {
  require(count <= limits.max_stop_strings, "stop", count,
          fmt::format("at most {} strings (--max-stop-strings)", limits.max_stop_strings));
}

void validate_num_stop_token_ids(std::int64_t count, const RequestLimits& limits) {
  require_at_most("stop_token_ids", count, limits.max_stop_token_ids, "--max-stop-token-ids");
}

void validate_num_logit_biases(std::int64_t count, const RequestLimits& limits) {
  require_at_most("logit_bias", count, limits.max_logit_biases, "--max-logit-biases");
}

void validate_num_bad_words(std::int64_t count) {
  require(count <= max_bad_words, "bad_words", count,
          fmt::format("at most {} strings", max_bad_words));
}

void validate_num_alternatives(std::string_view field, std::optional<int> count,
                               const RequestLimits& limits) {
  if (!count || (*count >= 0 && *count <= limits.max_logprobs)) return;
  require(false, field, *count,
          fmt::format("between 0 and {} (--max-logprobs)", limits.max_logprobs));
}

void validate_token_ids(std::string_view field, std::span<const TokenId> tokens, int num_tokens) {
  for (const TokenId token : tokens) {
    if (token >= 0 && token < num_tokens) continue;
    throw RequestError(std::string(field),
                       fmt::format("{} holds the token id {}, but the vocabulary's ids are 0 to {}",
                                   field, token, num_tokens - 1));
  }
}

void encode_prompts(Request& request, const Encode& encode, const RequestPolicy& policy) {
  for (std::size_t index = 0; index < request.prompts.size(); ++index) {
    Prompt& prompt = request.prompts[index];
    const char* field = std::holds_alternative<Chat>(prompt.content) ? "messages" : "prompt";
    try {
      prompt = encode(prompt, room_for(request, policy.max_model_len));
      const auto& tokens = std::get<std::vector<TokenId>>(prompt.content);
      check_fit(request, field, std::ssize(tokens), policy);
      validate_token_ids("prompt", tokens, policy.num_tokens);
    } catch (const RequestError& error) {
      if (request.prompts.size() == 1) throw;
      throw RequestError(error.field(), fmt::format("{} (at index {})", error.what(), index),
                         error.reason());
    }
  }
}

AcceptedRequest accept(RequestId id, Request request, const RequestPolicy& policy,
                       TextRules from_text) {
  const auto rules = std::make_shared<SamplingRules>(resolve_rules(request, policy));
  rules->grammar = std::move(from_text.grammar);
  rules->bad_words = std::move(from_text.bad_words);
  rules->thinking_budget = std::move(from_text.thinking_budget);
  AcceptedRequest accepted{.id = id, .arrival = request.arrival.value(), .n = request.n};
  for (Prompt& prompt : request.prompts) {
    auto tokens = std::make_shared<const std::vector<TokenId>>(
        std::move(std::get<std::vector<TokenId>>(prompt.content)));
    const int max_tokens = output_limit(request, std::ssize(*tokens), policy);
    accepted.prompts.push_back({std::move(tokens), rules, max_tokens, prompt.second_start});
  }
  check_prompt_logprobs(accepted, request.prompt_logprobs, policy.limits);
  accepted.name = std::move(request.id);
  if (request.traceparent.size() <= max_id_bytes)
    accepted.traceparent = std::move(request.traceparent);
  accepted.tracestate = leading_entries(request.tracestate);
  accepted.seed = static_cast<std::uint64_t>(request.seed.value());
  accepted.priority = request.priority;
  accepted.tenant = std::move(request.tenant);
  accepted.tenant_weight = request.tenant_weight;
  accepted.cache_group = std::move(request.cache_group);
  accepted.patience = request.patience;
  accepted.is_streamed = request.is_streamed;
  accepted.cache_salt = std::move(request.cache_salt);
  accepted.stop = std::move(request.stop);
  accepted.stop_token_ids = std::move(request.stop_token_ids);
  sort_unique(accepted.stop_token_ids);
  accepted.include_stop_str_in_output = request.include_stop_str_in_output;
  accepted.skip_special_tokens = skips_special_tokens(request, policy);
  accepted.reply_format = std::move(request.reply_format);
  accepted.pooling = request.pooling;
  accepted.adapter = std::move(request.adapter);
  accepted.prediction = std::move(from_text.prediction);
  accepted.replica = request.replica;
  accepted.speculation = request.speculation;
  return accepted;
}

bool skips_special_tokens(const Request& request, const RequestPolicy& policy) {
  return request.skip_special_tokens &&
         (policy.skips_special_tokens || !request.model_defaults.skip_special_tokens);
}

}  // namespace troupe
