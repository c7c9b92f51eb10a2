#include "api/anthropic/request_parsing.hpp"

#include "tests/api/chat/expected_chat.hpp"

namespace troupe::anthropic {
namespace {

Request request_of(const std::string& fields, const ChatOptions& options = test::hermes_options()) {
  return parse_request(Field(parse_json(R"({"max_tokens": 2000, )" + fields + "}")), "", {},
                       options)
      .request;
}

TEST_CASE("Anthropic's blocks give the chat that a chat completion would") {
  test::check_same_chat(request_of(R"(
    "system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1"},
               {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}},
               {"type": "text", "text": "Be kind."}],
    "tools": [{"name": "f", "description": "d", "input_schema": {"properties": {}}, "strict": true}],
    "messages": [
      {"role": "user", "content": "A"},
      {"role": "user", "content": [{"type": "text", "text": "B"}]},
      {"role": "assistant", "content": [
        {"type": "thinking", "thinking": "Hm", "signature": "s"},
        {"type": "redacted_thinking", "data": "x"},
        {"type": "text", "text": "C"},
        {"type": "tool_use", "id": "1", "name": "f", "input": {"a": 1}},
        {"type": "tool_use", "id": "2", "name": "f", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "1", "content": [
          {"type": "text", "text": "D"}, {"type": "tool_reference", "tool_name": "f"}]},
        {"type": "text", "text": "E"},
        {"type": "tool_result", "tool_use_id": "2"}]},
      {"role": "system", "content": "F"}])"),
                        R"({
    "tools": [{"function": {"name": "f", "description": "d", "strict": true,
                            "parameters": {"type": "object", "properties": {}}}}],
    "messages": [
      {"role": "system", "content": "Be brief.\nBe kind."},
      {"role": "user", "content": "A\nB"},
      {"role": "assistant", "content": "C", "reasoning": "Hm", "tool_calls": [
        {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{\"a\": 1}"}},
        {"id": "2", "type": "function", "function": {"name": "f", "arguments": "{}"}}]},
      {"role": "tool", "tool_call_id": "1", "content": "D\nf"},
      {"role": "tool", "tool_call_id": "2", "content": ""},
      {"role": "user", "content": "E"},
      {"role": "system", "content": "F"}]})");
}

TEST_CASE("an assistant's text at the end is continued, and an empty one is replaced") {
  const std::string start = R"("messages": [{"role": "user", "content": "A"})";
  const std::string prefill = start + R"(, {"role": "assistant", "content": "B"}])";
  test::check_same_chat(request_of(prefill),
                        "{" + prefill + R"(, "continue_final_message": true})");
  test::check_same_chat(request_of(start + R"(, {"role": "assistant", "content": []}])"),
                        "{" + start + "]}");
}

TEST_CASE("system messages add and remove tools") {
  test::check_same_chat(request_of(R"(
    "tools": [{"name": "f", "input_schema": {}}, {"name": "g", "input_schema": {}}],
    "messages": [{"role": "user", "content": "A"}, {"role": "system", "content": [
      {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "f"}},
      {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "g"}},
      {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "g"}},
      {"type": "tool_addition", "tool": {"type": "tool_definition",
                                         "definition": {"name": "h", "input_schema": {}}}}]}])"),
                        R"({"messages": [{"role": "user", "content": "A"}], "tools": [
      {"function": {"name": "g", "parameters": {"type": "object"}}},
      {"function": {"name": "h", "parameters": {"type": "object"}}}]})");
}

TEST_CASE("thinking reaches the template, over the server's defaults") {
  const auto variables = [](const std::string& fields, const char* parser = "qwen3") {
    const Request request = request_of(R"("messages": [{"role": "user", "content": "A"}])" + fields,
                                       {.reasoning = find_reasoning_syntax(parser),
                                        .default_variables_json = R"({"enable_thinking": false})"});
    return std::get<Chat>(request.prompts.at(0).content).variables_json;
  };
  const std::string disabled = R"(, "thinking": {"type": "disabled"})";
  CHECK(variables("") == R"({"enable_thinking":false})");
  CHECK(variables(R"(, "thinking": {"type": "enabled", "budget_tokens": 1024})") ==
        R"({"enable_thinking":true})");
  CHECK(variables(R"(, "thinking": {"type": "adaptive"}, "output_config": {"effort": "high"})") ==
        R"({"reasoning_effort":"high","enable_thinking":true})");
  CHECK(variables(disabled) == R"({"reasoning_effort":"none","enable_thinking":false})");
  CHECK(variables(disabled, "openai_gptoss") ==
        R"({"reasoning_effort":"low","enable_thinking":false})");
}

TEST_CASE("a block that would not reach the prompt is refused by its path") {
  const auto [role, block, path] = GENERATE(table<std::string, std::string, std::string>({
      {"user", R"({"type": "image", "source": {}})", "type"},
      {"user", R"({"type": "document", "source": {"type": "text", "data": "A"}})", "type"},
      {"user", R"({"type": "thinking", "thinking": "A"})", "type"},
      {"user", R"({"type": "text", "content": "A"})", "text"},
      {"user", R"({"type": "tool_result", "tool_use_id": "1", "content": [{"type": "image"}]})",
       "content[0].type"},
      {"assistant", R"({"type": "tool_result", "tool_use_id": "1", "content": "A"})", "type"},
      {"assistant", R"({"type": "tool_removal", "tool": {"name": "f"}})", "type"},
      {"system", R"({"type": "tool_use", "id": "1", "name": "f"})", "type"},
      {"system", R"({"type": "tool_removal", "tool": {"name": "f"}})", "tool.name"},
  }));
  CHECK_THROWS_WITH(
      request_of(R"("messages": [{"role": ")" + role + R"(", "content": [)" + block + "]}]"),
      test::contains("messages[0].content[0]." + path + " "));
}

}  // namespace
}  // namespace troupe::anthropic
