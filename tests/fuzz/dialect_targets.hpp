// The bodies of /v1/responses and /v1/messages, from their bytes to an accepted request.
#pragma once

#include "api/anthropic/request_parsing.hpp"
#include "api/responses/request_parsing.hpp"
#include "tests/fuzz/request_target.hpp"

namespace troupe::fuzz {

/// The route's writer takes one choice on trust, and the template a message's fields.
inline void submit_one_chat(Request request, const RequestPolicy& policy) {
  TROUPE_CHECK(request.num_choices() == 1 && !request.prompt_logprobs);
  const Chat& chat = std::get<Chat>(request.prompts.front().content);
  TROUPE_CHECK(!chat.messages.empty() && chat.continue_final_message != chat.add_generation_prompt);
  for (const ChatMessage& message : chat.messages) {
    const std::string& fields = message.other_fields_json;
    require(fields.empty() || is_json_object(fields), "a message's fields are no object", fields);
    require(message.role != "tool" || !fields.empty(), "a result has no call", *message.content);
  }
  validate(request, policy);
  const auto encode = [](const Prompt& prompt, PromptRoom room) {
    return encoder().encode_within(prompt, room);
  };
  encode_prompts(request, encode, policy);
  settle_reasoning(request, encoder().tokenizer);
  encode_text_rules(request, encoder().tokenizer, policy);
  if (request.structured_output)
    speller().compiler.compile(*request.structured_output, request.reply_format.get());
  request.arrival.emplace();
  request.seed = request.seed.value_or(0);
  check_accepted(accept({}, std::move(request), policy), policy);
}

template <auto parse>
bool check_dialect(std::string_view input) try {
  const json::value body = parse_json(input);
  if (!body.is_object()) return false;
  Random random(input);
  const RequestPolicy policy{.max_model_len = 2048, .num_tokens = encoder().tokenizer.size()};
  const std::span<const CallSyntax> syntaxes = call_syntaxes();
  const ChatOptions options{true, &random.pick(syntaxes),
                            random.one_in(3) ? nullptr : find_reasoning_syntax("qwen3")};
  submit_one_chat(parse(Field(body), "", policy.limits, options).request, policy);
  return true;
} catch (const JsonError& error) {
  return check_refusal(error);
} catch (const RequestError& error) {
  return check_refusal(error);
}

inline Target responses_target() {
  return {
      .check = check_dialect<responses::parse_request>,
      .seeds =
          {R"({"input": "Hé", "instructions": "a", "max_output_tokens": 9, "top_p": 0.5,
                    "include": ["message.output_text.logprobs"], "top_logprobs": 2,
                    "truncation": "auto", "metadata": {"a": "b"}, "stream": true})",
           R"({"input": [{"role": "developer", "content": [{"type": "input_text", "text": "a"}]},
                    {"role": "assistant", "content": "b", "status": "incomplete"}],
                    "reasoning": {"effort": "none"},
                    "text": {"format": {"type": "json_schema", "schema": {"type": "object"}}}})",
           R"({"input": "a", "tool_choice": {"type": "function", "name": "f"}, "tools": [
                    {"type": "custom", "name": "g", "format": {"type": "text"}},
                    {"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "f",
                     "strict": true, "parameters": {"properties": {"x": {"enum": [1]}}}}]}]})",
           R"({"input": [{"type": "reasoning", "summary": [], "content": [{"text": "Hm"}]},
                    {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{\"a\": 1}"},
                    {"type": "custom_tool_call", "call_id": "2", "name": "g", "input": "b"},
                    {"type": "function_call_output", "call_id": "1", "output": "c"}]})"},
      .words = split_words(R"(input instructions role user system assistant content type message
          output_text refusal reasoning summary encrypted_content item_reference namespace status
          custom_tool_call_output in_progress tools tool_choice required none auto web_search n
          parallel_tool_calls json_object previous_response_id background structured_outputs stop
          chat_template_kwargs include_reasoning </think> \ud83d \u0000 1e999)")};
}

inline Target messages_target() {
  const std::string start =
      R"({"max_tokens": 1100, "messages": [{"role": "user", "content": "Hi"})";
  return {
      .check = check_dialect<anthropic::parse_request>,
      .seeds = {start + R"(], "system": [{"type": "text", "text": "x-anthropic-billing-header\na"}],
                    "stop_sequences": ["a"], "top_k": 3, "stream": true,
                    "thinking": {"type": "enabled", "budget_tokens": 1024}})",
                start + R"(, {"role": "assistant", "content": "<think>a"}], "output_config":
                    {"effort": "low", "format": {"type": "json_schema", "schema": {}}}})",
                start + R"(, {"role": "system", "content": [{"type": "tool_addition", "tool":
                    {"type": "tool_definition", "definition": {"name": "g", "input_schema": {}}}}]}],
                    "tools": [{"name": "f", "strict": true, "input_schema": {"required": ["x"]}}],
                    "tool_choice": {"type": "tool", "name": "f", "disable_parallel_tool_use": true}})",
                start +
                    R"(, {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"},
                    {"type": "tool_use", "id": "1", "name": "f", "input": {"a": [1]}}]},
                    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1",
                     "content": [{"type": "text", "text": "b"}]}]}]})"},
      .words = split_words(R"(messages system role user assistant content type text image thinking
          redacted_thinking tool_reference tool_name tool_removal tools tool_choice any none auto
          disabled adaptive output_format custom mcp_servers chat_template_kwargs n stop </think>
          \ud83d \u0000 1e999)")};
}

}  // namespace troupe::fuzz
