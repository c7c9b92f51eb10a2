#include "api/tokens/rendering.hpp"

#include <string>

#include <boost/json/value.hpp>

namespace troupe::tokens {
namespace {

template <class Range>
boost::json::array array_of(const Range& range) {
  return boost::json::array(range.begin(), range.end());
}

boost::json::value constraint_of(const std::optional<StructuredOutput>& output) {
  using Kind = StructuredOutput::Kind;
  if (!output || !output->tools.empty() || !output->after.empty()) return nullptr;
  boost::json::object constraint;
  if (output->kind == Kind::json_schema) constraint["json"] = output->source;
  if (output->kind == Kind::regex) constraint["regex"] = output->source;
  if (output->kind == Kind::choice) constraint["choice"] = array_of(output->choices);
  return constraint;
}

}  // namespace

boost::json::object render_sampling(const Request& request) {
  boost::json::object out{{"n", request.n},
                          {"min_tokens", request.min_tokens},
                          {"include_stop_str_in_output", request.include_stop_str_in_output},
                          {"ignore_eos", request.ignore_eos}};
  const auto add = [&](std::string_view key, const auto& value) {
    if (value) out[key] = *value;
  };
  add("max_tokens", request.max_tokens);
  add("seed", request.seed);
  add("temperature", request.temperature);
  add("top_p", request.top_p);
  add("top_k", request.top_k);
  add("min_p", request.min_p);
  add("repetition_penalty", request.repetition_penalty);
  add("logprobs", request.logprobs);
  add("prompt_logprobs", request.prompt_logprobs);
  add("thinking_token_budget", request.thinking_token_budget);
  const ModelDefaults& unset = request.model_defaults;
  if (!unset.presence_penalty) out["presence_penalty"] = request.presence_penalty;
  if (!unset.frequency_penalty) out["frequency_penalty"] = request.frequency_penalty;
  if (!unset.skip_special_tokens) out["skip_special_tokens"] = request.skip_special_tokens;
  out["stop"] = array_of(request.stop);
  out["stop_token_ids"] = array_of(request.stop_token_ids);
  out["bad_words"] = array_of(request.bad_words);
  if (!request.logprob_token_ids.empty())
    out["logprob_token_ids"] = array_of(request.logprob_token_ids);
  if (request.allowed_token_ids) out["allowed_token_ids"] = array_of(*request.allowed_token_ids);
  boost::json::object biases;
  for (const auto& [token, bias] : request.logit_bias) biases[std::to_string(token)] = bias;
  if (!biases.empty()) out["logit_bias"] = std::move(biases);
  out["structured_outputs"] = constraint_of(request.structured_output);
  return out;
}

boost::json::object render(const Request& request, std::size_t prompt) {
  boost::json::object body{{"request_id", request.id},
                           {"features", nullptr},
                           {"stream", request.is_streamed},
                           {"priority", request.priority},
                           {"cache_salt", nullptr}};
  if (!request.cache_salt.empty()) body["cache_salt"] = request.cache_salt;
  body["token_ids"] = array_of(std::get<std::vector<TokenId>>(request.prompts.at(prompt).content));
  body["sampling_params"] = render_sampling(request);
  return body;
}

}  // namespace troupe::tokens
