#include "api/responses/request_parsing.hpp"

#include "tests/api/chat/expected_chat.hpp"

namespace troupe::responses {
namespace {

Request request_of(const std::string& fields) {
  return parse_request(Field(parse_json("{" + fields + "}")), "", {}, test::hermes_options())
      .request;
}

TEST_CASE("the items of a response give the chat that a chat completion would") {
  test::check_same_chat(request_of(R"(
    "instructions": "Be brief.", "reasoning": {"effort": "low", "summary": "auto"},
    "tools": [{"type": "function", "name": "f", "parameters": {"type": "object"}, "strict": false},
              {"type": "web_search"},
              {"type": "namespace", "name": "n", "description": "d",
               "tools": [{"type": "function", "name": "g"}]}],
    "input": [
      {"role": "developer", "content": "A"},
      {"type": "message", "role": "user", "content": [
        {"type": "input_text", "text": "B"}, {"type": "input_text", "text": "C"}]},
      {"type": "reasoning", "summary": [{"text": "Short"}], "content": [{"text": "Hm"}, {"text": "So"}]},
      {"role": "assistant", "content": [{"type": "output_text", "text": "D"}]},
      {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{\"a\": 1}"},
      {"role": "assistant", "content": [{"type": "refusal", "refusal": "E"}]},
      {"type": "function_call", "call_id": "2", "namespace": "n", "name": "g", "arguments": "{\"cut"},
      {"type": "custom_tool_call", "call_id": "3", "name": "h", "input": "F"},
      {"type": "function_call_output", "call_id": "1", "output": "G"},
      {"type": "function_call_output", "call_id": "2", "output": [{"type": "input_text", "text": "H"}]},
      {"type": "custom_tool_call_output", "call_id": "3", "output": ""},
      {"type": "reasoning", "summary": [{"text": "Short"}], "encrypted_content": "x"},
      {"role": "assistant", "content": "I"},
      {"role": "assistant", "content": "J", "status": "incomplete"}])"),
                        R"({
    "reasoning_effort": "low", "continue_final_message": true,
    "tools": [{"function": {"name": "f", "parameters": {"type": "object"}, "strict": false}},
              {"function": {"name": "n__g", "description": "d"}}],
    "messages": [
      {"role": "system", "content": "Be brief."},
      {"role": "developer", "content": "A"},
      {"role": "user", "content": "B\nC"},
      {"role": "assistant", "content": "D\nE", "reasoning": "Hm\nSo", "tool_calls": [
        {"id": "1", "type": "function", "function": {"name": "f", "arguments": {"a": 1}}},
        {"id": "2", "type": "function", "function": {"name": "n__g", "arguments": {}}},
        {"id": "3", "type": "function", "function": {"name": "h", "arguments": {"input": "F"}}}]},
      {"role": "tool", "tool_call_id": "1", "content": "G"},
      {"role": "tool", "tool_call_id": "2", "content": "H"},
      {"role": "tool", "tool_call_id": "3", "content": ""},
      {"role": "assistant", "content": "I", "reasoning": "Short"},
      {"role": "assistant", "content": "J"}]})");
}

TEST_CASE("a tool in a namespace is chosen by its own name, unless two have it") {
  const auto space = [](const std::string& name) {
    return R"({"type": "namespace", "name": ")" + name +
           R"(", "tools": [{"type": "function", "name": "f"}]})";
  };
  const std::string start =
      R"("input": "A", "tool_choice": {"type": "function", "name": "f"}, "tools": [)";
  CHECK(request_of(start + space("a") + "]").structured_output->tools ==
        R"([{"name":"a__f","parameters":null}])");
  CHECK_THROWS_WITH(request_of(start + space("a") + "," + space("b") + "]"),
                    test::contains("several namespaces"));
}

TEST_CASE("an item that would not reach the prompt is refused by its path") {
  const auto [item, path] = GENERATE(table<std::string, std::string>({
      {R"({"role": "user", "content": [{"type": "input_image", "image_url": "a"}]})",
       ".content[0].type"},
      {R"({"role": "user", "content": [{"type": "input_text", "content": "A"}]})",
       ".content[0].text"},
      {R"({"role": "user", "text": "A"})", ".content"},
      {R"({"role": "tool", "content": "A"})", ".role"},
      {R"({"role": "assistant", "tool_calls": [{}]})", ".tool_calls"},
      {R"({"type": "function_call_output", "call_id": "1", "content": "A"})", ".output"},
      {R"({"type": "web_search_call"})", ".type"},
      {R"({"type": "item_reference", "id": "msg_1"})", ""},
  }));
  CHECK_THROWS_WITH(request_of(R"("input": [)" + item + "]"),
                    test::contains("input[0]" + path + " "));
}

}  // namespace
}  // namespace troupe::responses
