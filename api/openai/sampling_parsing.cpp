// Counts are checked here as well as in the engine, which would refuse them only after a long list
// was converted, or by another name.
#include "api/openai/sampling_parsing.hpp"

#include <charconv>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "api/openai/constraint_parsing.hpp"
#include "api/random_id.hpp"
#include "core/intake/validation.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"

namespace troupe {
namespace {

std::vector<std::pair<TokenId, double>> parse_logit_bias(const Field& field,
                                                         const RequestLimits& limits) {
  std::vector<std::pair<TokenId, double>> biases;
  if (!field) return biases;
  if (!field.json().is_object()) field.expect("an object of token ids and numbers");
  validate_num_logit_biases(std::ssize(field.json().get_object()), limits);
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

/// As in vLLM, -1 asks for no seed.
std::optional<std::int64_t> parse_seed(const Field& field) {
  const std::optional<std::int64_t> seed = field.integer64();
  return seed == -1 ? std::nullopt : seed;
}

std::vector<std::string> parse_bad_words(const Field& field) {
  validate_num_bad_words(field.size());
  return field.strings();
}

std::optional<int> parse_thinking_budget(const Field& field) {
  const std::optional<int> budget = field.integer();
  return budget == -1 ? std::nullopt : budget;
}

std::string parse_prediction(const Field& field) {
  if (field.type_or("content") != "content") field["type"].expect("\"content\"");
  if (!field) return "";
  const Field content = field["content"].required();
  if (!content.json().is_array()) return *content.string();
  std::string text;
  for (const Field& part : content.elements()) text += *part["text"].required().string();
  return text;
}

}  // namespace

Request parse_sampling(const Field& body, const RequestLimits& limits) {
  refuse_unsupported_fields(body);
  if (const Field ids = body["stop_token_ids"]; ids && ids.json().is_array())
    validate_num_stop_token_ids(ids.size(), limits);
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
      .logit_bias = parse_logit_bias(body["logit_bias"], limits),
      .allowed_token_ids = body["allowed_token_ids"].integers(),
      .structured_output = parse_constraint(body),
      .stop = parse_stop(body["stop"], limits),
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
                         .skip_special_tokens = !body["skip_special_tokens"]},
      .truncation_side = parse_truncation_side(body),
      .bad_words = parse_bad_words(body["bad_words"].if_on()),
      .thinking_token_budget = parse_thinking_budget(body["thinking_token_budget"]),
      .prediction = parse_prediction(body["prediction"].if_on()),
      .speculation = body["speculation"].boolean().value_or(true)};
}

std::optional<Side> parse_truncation_side(const Field& body) {
  const std::optional<std::string> side = body["truncation_side"].string();
  if (!side) return std::nullopt;
  if (side != "left" && side != "right") body["truncation_side"].expect(R"("left" or "right")");
  return side == "left" ? Side::left : Side::right;
}

Request parse_sampling_of_one(const Field& body, const RequestLimits& limits) {
  Request request = parse_sampling(body, limits);
  if (request.n != 1) body["n"].expect("1 on this route");
  if (request.prompt_logprobs) body["prompt_logprobs"].fail("is not supported on this route");
  body["logprob_token_ids"].refuse_if_on();
  return request;
}

std::vector<std::string> parse_stop(const Field& field, const RequestLimits& limits) {
  if (field && field.json().is_string()) return {*field.string()};
  if (field && !field.json().is_array()) field.expect("a string or a list of strings");
  validate_num_stop_strings(field.size(), limits);
  return field.strings();
}

std::optional<int> parse_num_alternatives(const Field& field, const RequestLimits& limits) {
  std::optional<int> count = field.integer();
  if (count == -1 && limits.allows_all_logprobs) count = limits.max_logprobs;
  validate_num_alternatives(field.path(), count, limits);
  return count;
}

std::string parse_request_id(std::string_view prefix, const Field& body,
                             std::string_view id_header) {
  const std::string id =
      id_header.empty() ? body["request_id"].string().value_or("") : to_valid_utf8(id_header);
  return std::string(prefix) + (id.empty() ? random_request_id() : id);
}

void refuse_unsupported_fields(const Field& body) {
  for (const char* name :
       {"suffix", "functions", "chat_template", "guided_whitespace_pattern", "guided_grammar",
        "logits_processors", "prompt_embeds", "audio", "repetition_detection"}) {
    body[name].refuse_if_on();
  }
  body["use_beam_search"].refuse_if_true();
  if (const auto best_of = body["best_of"].integer();
      best_of && *best_of != body["n"].integer().value_or(1)) {
    body["best_of"].expect("equal to n");
  }
}

}  // namespace troupe
