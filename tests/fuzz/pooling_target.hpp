// The bodies of the pooling routes, from their bytes to prompts that the engine has accepted.
#pragma once

#include <functional>

#include "api/pooling/score_parsing.hpp"
#include "api/pooling/vector_parsing.hpp"
#include "tests/fuzz/request_target.hpp"

namespace troupe::fuzz {

inline const PromptEncoder& word_piece_encoder() {
  static const PromptEncoder encoder{
      test::load_tokenizer("bert"),
      ChatTemplate("{% for m in messages %}{{ m.content }} [SEP]{% endfor %}", {})};
  return encoder;
}

/// A writer takes on trust that there is a prompt for each query and document.
inline Request checked_scores(pooling::ScoreRequest parsed, bool is_rerank) {
  const auto num_documents = std::ssize(parsed.request.prompts) - parsed.num_queries;
  TROUPE_CHECK(num_documents > 0 && parsed.top_n >= 0);
  TROUPE_CHECK(parsed.num_queries <= 1 || parsed.num_queries == num_documents);
  TROUPE_CHECK(!is_rerank || std::ssize(parsed.documents) == num_documents);
  return std::move(parsed.request);
}

/// The route is the one that the body's fields suggest.
inline Request parse_pooling_body(const Field& body, PoolingTask task,
                                  const pooling::Context& context) {
  using namespace pooling;
  if (body["label_token_ids"]) return parse_label_request(body, context).request;
  if (body["query"]) return checked_scores(parse_rerank_request(body, task, context), true);
  if (body["text_1"] || body["data_1"] || body["queries"])
    return checked_scores(parse_score_request(body, task, context), false);
  if (body["texts"] || body["inputs"]) return parse_cohere_request(body, context).request;
  return parse_vector_request(body, parse_task(body["task"], {task}), "", context).request;
}

inline bool check_pooling(std::string_view input) try {
  const json::value body = parse_json(input);
  if (!body.is_object()) return false;
  const PromptEncoder& encoder = word_piece_encoder();
  RequestPolicy policy{.max_model_len = 32, .num_tokens = encoder.tokenizer.size()};
  const PoolingTask task = Random(input).one_in(2) ? PoolingTask::embed : PoolingTask::classify;
  const pooling::TaskPrompts saved{{"query", "the "}};
  Request request =
      parse_pooling_body(Field(body), task, {encoder.tokenizer, policy.limits, {}, saved});
  if (request.pooling)
    policy.pooling = {.tasks = {request.pooling->task}, .width = 64, .is_matryoshka = true};
  validate(request, policy);
  encode_prompts(request, std::bind_front(&PromptEncoder::encode_within, &encoder), policy);
  request.arrival.emplace();
  request.seed = 0;
  const AcceptedRequest accepted = accept({}, std::move(request), policy);
  check_accepted(accepted, policy);
  for (const AcceptedPrompt& prompt : accepted.prompts)
    TROUPE_CHECK(prompt.second_start >= 0 && prompt.second_start < std::ssize(*prompt.tokens));
  return true;
} catch (const JsonError& error) {
  return check_refusal(error);
} catch (const RequestError& error) {
  return check_refusal(error);
}

inline Target pooling_target() {
  return {
      .check = check_pooling,
      .seeds =
          {R"({"input": ["the plày", ""], "encoding_format": "base64", "endianness": "big",
                    "embed_dtype": "float16", "truncate_prompt_tokens": 4, "truncation_side": "left"})",
           R"({"input": [[2, 9, 3], [2, 3]], "use_activation": false, "priority": 1})",
           R"({"messages": [[{"role": "user", "content": "a"}]], "add_generation_prompt": true})",
           R"({"text_1": ["a b c", "d"], "text_2": ["e", "f g h i"], "instruction": "a",
                    "truncate_prompt_tokens": 6})",
           R"({"query": "a b", "documents": ["c d", {"text": "e"}], "top_n": 1,
                    "max_tokens_per_doc": 1, "max_tokens_per_query": 1})",
           R"({"texts": ["a"], "input_type": "search_query", "embedding_types": ["binary"],
                    "output_dimension": 8, "truncate": "START", "max_tokens": 3})",
           R"({"inputs": [{"content": [{"type": "text", "text": "a"}]}], "truncate": "NONE"})",
           R"({"query": [9], "items": ["a", [8]], "label_token_ids": [5, 6], "item_first": true})"},
      .words = split_words(R"(input messages dimensions task embed classify bytes bytes_only float
          add_special_tokens queries items documents data_1 data_2 right ubinary END images padding
          chat_template_kwargs apply_softmax request_id cache_salt prompt_name query
          [SEP] \ud83d \u0000 1e999)")};
}

}  // namespace troupe::fuzz
