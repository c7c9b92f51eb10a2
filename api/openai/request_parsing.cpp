#include "api/openai/request_parsing.hpp"

#include <algorithm>
#include <charconv>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "api/chat/chat_parsing.hpp"
#include "api/openai/constraint_parsing.hpp"
#include "api/openai/prompt_parsing.hpp"
#include "api/random_id.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

constexpr int default_completion_tokens = 16;

std::vector<std::pair<TokenId, double>> parse_logit_bias(const Field& field) {
  std::vector<std::pair<TokenId, double>> biases;
  if (!field) return biases;
  if (!field.json().is_object()) field.expect("an object of token ids and numbers");
  for (const auto& member : field.json().get_object()) {
    const std::string_view key = member.key();
    TokenId token = 0;
    const auto [end, error] = std::from_chars(key.begin(), key.end(), token);
    if (error != std::errc{} || end != key.end())
      field.fail(fmt::format("must have token ids as its keys, got {}", quote(key)));
    biases.emplace_back(token, field[key].number().value_or(0));
  }
  return biases;
}

std::vector<std::string> parse_stop(const Field& field) {
  if (field && field.json().is_string()) return {*field.string()};
  if (field && !field.json().is_array()) field.expect("a string or a list of strings");
  std::vector<std::string> strings;
  for (const Field& element : field.elements()) strings.push_back(*element.required().string());
  return strings;
}

/// As in vLLM, -1 asks for no seed.
std::optional<std::int64_t> parse_seed(const Field& field) {
  const std::optional<std::int64_t> seed = field.integer64();
  return seed == -1 ? std::nullopt : seed;
}

/// -1 asks for the whole vocabulary, and is left to be refused where that is over the limit.
std::optional<int> parse_num_alternatives(const Field& field, const RequestLimits& limits) {
  const std::optional<int> count = field.integer();
  return count == -1 && limits.allows_all_logprobs ? limits.max_logprobs : count;
}

Request parse_shared_fields(const Field& body, const RequestLimits& limits) {
  return {
      .n = body["n"].integer().value_or(1),
      .min_tokens = body["min_tokens"].integer().value_or(0),
      .seed = parse_seed(body["seed"]),
      .priority = body["priority"].integer64().value_or(0),
      .temperature = body["temperature"].number(),
      .top_p = body["top_p"].number(),
      .top_k = body["top_k"].integer(),
      .min_p = body["min_p"].number(),
      .repetition_penalty = body["repetition_penalty"].number(),
      .presence_penalty = body["presence_penalty"].number().value_or(0),
      .frequency_penalty = body["frequency_penalty"].number().value_or(0),
      .logit_bias = parse_logit_bias(body["logit_bias"]),
      .allowed_token_ids = body["allowed_token_ids"].integers(),
      .structured_output = parse_constraint(body),
      .stop = parse_stop(body["stop"]),
      .stop_token_ids = body["stop_token_ids"].integers().value_or(std::vector<int>{}),
      .include_stop_str_in_output = body["include_stop_str_in_output"].boolean().value_or(false),
      .ignore_eos = body["ignore_eos"].boolean().value_or(false),
      .skip_special_tokens = body["skip_special_tokens"].boolean().value_or(true),
      .prompt_logprobs = parse_num_alternatives(body["prompt_logprobs"], limits),
      .truncate_prompt_tokens = body["truncate_prompt_tokens"].integer(),
      .cache_salt = body["cache_salt"].string().value_or(""),
      .model_defaults = {.max_tokens = true,
                         .presence_penalty = !body["presence_penalty"],
                         .frequency_penalty = !body["frequency_penalty"],
                         .skip_special_tokens = !body["skip_special_tokens"]}};
}

std::optional<int> parse_max_tokens(const Field& body, bool echo) {
  const Field field =
      body["max_completion_tokens"] ? body["max_completion_tokens"] : body["max_tokens"];
  const std::optional<int> count = field.integer();
  if (count && *count < (echo ? 0 : 1)) field.expect("at least 1, or 0 with echo");
  return count;
}

void parse_completion_fields(const Field& body, const RequestLimits& limits, Request& request,
                             ReplyOptions& reply) {
  if (body["tools"].is_on()) body["tools"].fail("is supported only on /v1/chat/completions");
  request.prompts = parse_prompts(body);
  request.logprobs = parse_num_alternatives(body["logprobs"], limits);
  reply.echo = body["echo"].boolean().value_or(false);
  request.max_tokens = parse_max_tokens(body, reply.echo).value_or(default_completion_tokens);
  if (!reply.echo) return;
  request.prompt_logprobs = std::max(request.prompt_logprobs, request.logprobs);
  for (const Prompt& prompt : request.prompts) {
    const auto* text = std::get_if<std::string>(&prompt.content);
    reply.prompt_texts.push_back(
        text != nullptr && !request.truncate_prompt_tokens ? std::optional(*text) : std::nullopt);
  }
}

void parse_chat_fields(const Field& body, const RequestLimits& limits, Request& request) {
  request.prompts.push_back(parse_chat(body, limits.max_nesting));
  request.max_tokens = parse_max_tokens(body, body["echo"].boolean().value_or(false));
  const int num_top = parse_num_alternatives(body["top_logprobs"], limits).value_or(0);
  if (body["logprobs"].boolean().value_or(false)) {
    request.logprobs = num_top;
  } else if (num_top != 0) {
    body["top_logprobs"].fail("needs logprobs to be true");
  }
}

/// What the engine would refuse too, but only after a long list was converted, or by another name.
void check_limits(Endpoint endpoint, const Field& body, const RequestLimits& limits) {
  const int n = body["n"].integer().value_or(1);
  const auto num_prompts = endpoint == Endpoint::chat ? 1 : count_prompts(body);
  validate_num_choices(std::max<std::int64_t>(num_prompts, 1) * std::max(n, 1), limits);
  if (const Field stop = body["stop"]; stop && stop.json().is_array())
    validate_num_stop_strings(stop.size(), limits);
  if (const Field ids = body["stop_token_ids"]; ids && ids.json().is_array())
    validate_num_stop_token_ids(ids.size(), limits);
  if (const Field biases = body["logit_bias"]; biases && biases.json().is_object())
    validate_num_logit_biases(std::ssize(biases.json().get_object()), limits);
  for (const char* name :
       {endpoint == Endpoint::chat ? "top_logprobs" : "logprobs", "prompt_logprobs"}) {
    validate_num_alternatives(name, parse_num_alternatives(body[name], limits), limits);
  }
}

ReplyOptions parse_reply_options(Endpoint endpoint, const Field& body,
                                 const RequestLimits& limits) {
  ReplyOptions reply{.endpoint = endpoint,
                     .stream = body["stream"].boolean().value_or(false),
                     .return_token_ids = body["return_token_ids"].boolean().value_or(false),
                     .prompt_logprobs = parse_num_alternatives(body["prompt_logprobs"], limits)};
  const Field options = body["stream_options"];
  if (options.is_on() && !reply.stream) options.fail("needs stream to be true");
  if (reply.prompt_logprobs > 0 && reply.stream)
    body["prompt_logprobs"].fail("cannot be streamed unless it is 0");
  reply.include_usage = options["include_usage"].boolean().value_or(false);
  reply.continuous_usage_stats =
      reply.include_usage && options["continuous_usage_stats"].boolean().value_or(false);
  return reply;
}

}  // namespace

void refuse_unsupported_fields(const Field& body) {
  for (const char* name : {"suffix", "functions", "chat_template", "guided_whitespace_pattern",
                           "guided_grammar", "bad_words", "logits_processors", "prompt_embeds",
                           "audio", "logprob_token_ids", "repetition_detection"}) {
    body[name].refuse_if_on();
  }
  for (const char* name : {"use_beam_search", "return_tokens_as_token_ids"})
    body[name].refuse_if_true();
  if (const Field budget = body["thinking_token_budget"]; budget && budget.json() != -1)
    budget.refuse_if_on();  // -1 is no limit.
  if (body["truncate_prompt_tokens"] &&
      body["truncation_side"].string().value_or("left") != "left") {
    body["truncation_side"].expect("\"left\", the only side that is supported");
  }
  if (const auto best_of = body["best_of"].integer();
      best_of && *best_of != body["n"].integer().value_or(1)) {
    body["best_of"].expect("equal to n");
  }
}

GenerationRequest parse_generation_request(Endpoint endpoint, const Field& body,
                                           std::string_view id_header, const RequestLimits& limits,
                                           const ChatOptions& chat) {
  refuse_unsupported_fields(body);
  check_limits(endpoint, body, limits);
  GenerationRequest parsed{parse_shared_fields(body, limits),
                           parse_reply_options(endpoint, body, limits)};
  auto& [request, reply] = parsed;
  if (endpoint == Endpoint::chat) {
    parse_chat_fields(body, limits, request);
    reply.message = parse_message_format(body, chat, request);
  } else {
    parse_completion_fields(body, limits, request, reply);
  }
  std::string id =
      id_header.empty() ? body["request_id"].string().value_or("") : to_valid_utf8(id_header);
  request.id = (endpoint == Endpoint::chat ? "chatcmpl-" : "cmpl-") +
               (id.empty() ? random_request_id() : id);
  reply.id = request.id;
  reply.n = request.n;
  reply.logprobs = request.logprobs;
  return parsed;
}

}  // namespace troupe
