#include "api/pooling/score_parsing.hpp"

#include <memory>
#include <set>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "api/openai/sampling_parsing.hpp"
#include "core/support/json.hpp"

namespace troupe::pooling {
namespace {

namespace json = boost::json;

/// Jina's clients may wrap it in an object.
std::string parse_text(const Field& field) {
  if (field && field.json().is_object() && field["text"]) return *field["text"].string();
  return *field.required().string();
}

std::vector<std::string> parse_texts(const Field& field, const RequestLimits& limits,
                                     std::size_t num_more = 0) {
  if (!field.required().json().is_array()) return {parse_text(field)};
  check_num_inputs(field, limits, num_more);
  std::vector<std::string> texts;
  for (const Field& element : field.elements()) texts.push_back(parse_text(element));
  return texts;
}

int parse_count(const Field& field) {
  const int count = field.integer().value_or(0);
  if (count < 0) field.expect("at least 0");
  return count;
}

std::string parse_pair_variables(const Field& body) {
  const Field given = body["chat_template_kwargs"];
  if (given && !given.json().is_object()) given.expect("an object");
  json::object variables = given ? given.json().get_object() : json::object();
  if (const auto instruction = body["instruction"].string())
    variables.emplace("instruction", *instruction);
  return variables.empty() ? "" : to_json_text(variables);
}

ScoreRequest parse_pairs(const Field& body, const Field& first, const Field& second,
                         PoolingTask task, const Context& context) {
  const bool is_cosine = task == PoolingTask::embed;
  const std::vector<std::string> queries = parse_texts(first, context.limits);
  ScoreRequest parsed{.request = parse_shared_fields(body, task, "score-", context),
                      .num_queries = is_cosine ? static_cast<int>(queries.size()) : 0};
  parsed.documents = parse_texts(second, context.limits, parsed.num_queries);
  if (queries.size() != 1 && queries.size() != parsed.documents.size()) {
    first.fail(fmt::format("must have one text, or one for each of the {} in {}, got {}",
                           parsed.documents.size(), second.path(), queries.size()));
  }
  const int max_query_tokens = parse_count(body["max_tokens_per_query"]);
  const int max_document_tokens = parse_count(body["max_tokens_per_doc"]);
  std::vector<Prompt>& prompts = parsed.request.prompts;
  if (is_cosine) {
    for (const std::string& text : queries)
      prompts.push_back({.content = text, .max_text_tokens = max_query_tokens});
    for (const std::string& text : parsed.documents)
      prompts.push_back({.content = text, .max_text_tokens = max_document_tokens});
    add_task_prompt(body, context.task_prompts, prompts);
    return parsed;
  }
  const Prompt shared{.content = queries.size() == 1 ? queries.front() : "",
                      .max_text_tokens = max_query_tokens,
                      .max_second_tokens = max_document_tokens,
                      .pair_variables_json = parse_pair_variables(body)};
  check_copies(first, shared, parsed.documents.size());
  prompts.assign(parsed.documents.size(), shared);
  for (std::size_t index = 0; index < prompts.size(); ++index) {
    if (queries.size() > 1) prompts[index].content = queries[index];
    prompts[index].second_text = parsed.documents[index];
  }
  return parsed;
}

Prompt parse_text_or_tokens(const Field& field, bool add_special_tokens) {
  if (field && field.json().is_string()) return {*field.string(), add_special_tokens};
  if (!field || !field.json().is_array()) field.expect("a string or a list of token ids");
  return {*field.integers()};
}

std::vector<TokenId> parse_labels(const Field& field) {
  std::vector<TokenId> labels = *field.required().integers();
  if (labels.empty()) field.fail("must not be an empty list");
  std::set<TokenId> seen;
  std::erase_if(labels, [&](TokenId label) { return !seen.insert(label).second; });
  return labels;
}

}  // namespace

ScoreRequest parse_score_request(const Field& body, PoolingTask task, const Context& context) {
  const auto parse = [&](const char* first, const char* second) {
    ScoreRequest parsed = parse_pairs(body, body[first], body[second], task, context);
    parsed.documents.clear();
    return parsed;
  };
  if (body["text_1"] || body["text_2"]) return parse("text_1", "text_2");
  if (body["data_1"] || body["data_2"]) return parse("data_1", "data_2");
  return parse("queries", body["items"] ? "items" : "documents");
}

ScoreRequest parse_rerank_request(const Field& body, PoolingTask task, const Context& context) {
  const Field query = body["query"];
  if (query.required().json().is_array()) query.expect("a string");
  ScoreRequest parsed = parse_pairs(body, query, body["documents"], task, context);
  parsed.top_n = parse_count(body["top_n"]);
  return parsed;
}

LabelRequest parse_label_request(const Field& body, const Context& context) {
  // No default of the model's may shape the logprobs, whichever kind the server reports.
  Request request{.id = parse_request_id("generative-scoring-", body, context.id_header),
                  .max_tokens = 1,
                  .priority = body["priority"].integer64().value_or(0),
                  .temperature = 1,
                  .top_p = 1,
                  .top_k = 0,
                  .min_p = 0,
                  .repetition_penalty = 1,
                  .logprobs = 0,
                  .cache_salt = body["cache_salt"].string().value_or("")};
  request.logprob_token_ids = parse_labels(body["label_token_ids"]);
  const Field items = body["items"];
  check_num_inputs(items.required(), context.limits);
  const auto query = std::make_shared<const Prompt>(parse_text_or_tokens(
      body["query"].required(), body["add_special_tokens"].boolean().value_or(true)));
  check_copies(body["query"], *query, items.size());
  const bool is_item_first = body["item_first"].boolean().value_or(false);
  for (const Field& field : items.elements()) {
    const auto item = std::make_shared<const Prompt>(parse_text_or_tokens(field, false));
    request.prompts.push_back(is_item_first ? *item : *query);
    request.prompts.back().next = is_item_first ? query : item;
  }
  return {std::move(request), body["apply_softmax"].boolean().value_or(true)};
}

}  // namespace troupe::pooling
