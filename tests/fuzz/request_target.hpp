// Request bodies, from their bytes to a request that the engine has accepted.
#pragma once

#include <cmath>

#include "api/openai/request_parsing.hpp"
#include "tests/fuzz/replies.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/text/tokenizer_fixtures.hpp"
#include "text/prompt_encoder.hpp"
#include "text/prompt_tail.hpp"
#include "text/stop_matcher.hpp"
#include "text/text_rules.hpp"

namespace troupe::fuzz {

inline const PromptEncoder& encoder() {
  static const PromptEncoder encoder{test::load_tokenizer("smollm2"), ChatTemplate(R"(
      {{- tools | map(attribute="function.name") | join }}{{ documents | tojson }}
      {%- for message in messages %}<|im_start|>{{ message.role }}{{ message.reasoning_content }}
        {%- for call in message.tool_calls %}{{ call.function.arguments | tojson }}{% endfor %}
        {{- message.content | trim }}<|im_end|>
      {%- endfor %}{{ "</think>" if enable_thinking is false }})",
                                                                                   {})};
  return encoder;
}

/// What the scheduler and the sampler take on trust.
inline void check_accepted(const AcceptedRequest& request, const RequestPolicy& policy) {
  const auto is_token = [&](TokenId token) { return token >= 0 && token < policy.num_tokens; };
  TROUPE_CHECK(request.num_choices() >= 1 && request.num_choices() <= policy.limits.max_choices);
  TROUPE_CHECK(is_valid_utf8(request.name));
  for (const auto& [tokens, rules, max_tokens, second_start] : request.prompts) {
    TROUPE_CHECK(!tokens->empty() && std::ranges::all_of(*tokens, is_token));
    TROUPE_CHECK(rules->min_tokens >= 0 && rules->min_tokens <= max_tokens);
    TROUPE_CHECK(std::ssize(*tokens) + max_tokens <= policy.max_model_len);
    TROUPE_CHECK(std::isfinite(rules->temperature) && rules->temperature >= 0);
    TROUPE_CHECK(std::isfinite(rules->repetition_penalty) && rules->repetition_penalty > 0);
    TROUPE_CHECK(rules->top_k >= 0 && rules->top_p >= 0 && rules->top_p <= 1);
    TROUPE_CHECK(std::ranges::all_of(rules->allowed_tokens, is_token));
    TROUPE_CHECK(std::ranges::all_of(rules->end_tokens, is_token));
    for (const auto& [token, bias] : rules->logit_bias)
      TROUPE_CHECK(is_token(token) && std::isfinite(bias));
    for (const std::optional<int> count : {rules->logprobs, rules->prompt_logprobs})
      TROUPE_CHECK(count.value_or(0) >= 0 && count.value_or(0) <= policy.limits.max_logprobs);
  }
}

inline void submit(const json::value& body, Random& random) {
  const RequestPolicy policy{.max_model_len = 512, .num_tokens = encoder().tokenizer.size()};
  const std::span<const CallSyntax> syntaxes = call_syntaxes();
  const ChatOptions options{!random.one_in(8), random.one_in(4) ? nullptr : &random.pick(syntaxes),
                            random.one_in(3) ? nullptr : find_reasoning_syntax("qwen3"),
                            static_cast<Unopened>(random.below(3))};
  const auto endpoint =
      body.get_object().contains("prompt") ? Endpoint::completions : Endpoint::chat;
  Request request =
      parse_generation_request(endpoint, Field(body), "", policy.limits, options).request;
  validate(request, policy);
  const auto encode = [](const Prompt& prompt, PromptRoom room) {
    return encoder().encode_within(prompt, room);
  };
  encode_prompts(request, encode, policy);
  settle_reasoning(request, encoder().tokenizer);
  encode_text_rules(request, encoder().tokenizer, policy);
  if (const auto& output = request.structured_output) {
    const ReplyFormat* format = request.reply_format.get();
    speller().compiler.compile(*output, format);
    if (output->kind == StructuredOutput::Kind::no_text && format->start == ReasoningStart::content)
      check_forced_calls(*output, *format, random);
  }
  const StopStrings stops(request.stop);
  request.arrival.emplace();
  request.seed = request.seed.value_or(0);
  check_accepted(accept({}, std::move(request), policy), policy);
}

inline bool check_request(std::string_view input) try {
  const json::value body = parse_json(input);
  // Schemas and tools reach their readers as text again.
  const std::string text = to_json_text(body);
  require(to_json_text(parse_json(text)) == text, "changes when it is read again", text);
  if (!body.is_object()) return false;
  Random random(input);
  submit(body, random);
  return true;
} catch (const JsonError& error) {
  return check_refusal(error);
} catch (const RequestError& error) {
  return check_refusal(error);
}

inline Target request_target() {
  const std::string hello = R"({"messages": [{"role": "user", "content": "Hi"}], )";
  const std::string tools = R"("tools": [{"type": "function", "function": {"name": "now"}},
      {"function": {"name": "a/b", "description": "", "strict": true, "parameters": {"required": ["x"],
       "properties": {"x": {"$ref": "#/$defs/X"}}, "$defs": {"X": {"enum": [0.1, "y"]}}}}}])";
  return {
      .check = check_request,
      .seeds = {R"({"prompt": "Hé", "n": 2, "max_tokens": 9, "min_tokens": 1, "temperature": 0.7,
                    "top_p": 0.9, "top_k": 5, "min_p": 0.1, "seed": 1, "stop": ["a", "b"]})",
                R"({"prompt": [[1, 2], "b"], "echo": true, "logprobs": 2, "logit_bias": {"3": -1.5},
                    "allowed_token_ids": [4, 5], "stop_token_ids": [5], "truncate_prompt_tokens": -1})",
                R"({"prompt": [7], "stream": true, "stream_options": {"include_usage": true},
                    "repetition_penalty": 1.1, "structured_outputs": {"choice": ["yes", "no"]}})",
                hello + R"("logprobs": true, "top_logprobs": 3, "guided_regex": "a+"})",
                hello + R"("reasoning_effort": "none", "documents": [{"text": "a"}],
                    "response_format": {"type": "json_schema", "json_schema": {"schema": {}}}})",
                hello + tools + R"(, "tool_choice": "required", "parallel_tool_calls": true})",
                hello +
                    R"("tools": [{"function": {"name": "f", "parameters": {"enum": [1, 2, {}]}}},
                    {"function": {"name": "g", "parameters": {"type": "integer"}}}],
                    "tool_choice": "required", "reasoning_effort": "none"})",
                hello + tools + R"(, "tool_choice": {"function": {"name": "a/b"}}})",
                R"({"messages": [{"role": "assistant", "reasoning": "Hm", "tool_calls": [{"id": "1",
                      "function": {"name": "now", "arguments": "{\"a\": 1}"}}]},
                    {"role": "assistant", "content": [{"type": "text", "text": "<think>a"}, "b"]}],
                    "continue_final_message": true, "chat_template_kwargs": {"enable_thinking": 1}})"},
      .words = split_words(R"(prompt messages role content user assistant tool thinking text auto
          none required json_object json regex choice guided_json guided_choice tools tool_choice echo
          add_generation_prompt add_special_tokens max_completion_tokens prompt_logprobs best_of
          priority request_id cache_salt ignore_eos presence_penalty frequency_penalty suffix type
          truncation_side include_reasoning anyOf const items patternProperties $ref $id # string
          </think> <|im_end|> CONTINUE_FINAL_MESSAGE_TAG \ud83d \u0000 1e999)")};
}

}  // namespace troupe::fuzz
