// A model's output: its reasoning and its tool calls are the same however it is cut into deltas,
// in every syntax, and what a constraint lets it write is read as valid calls.
#pragma once

#include <array>

#include "api/chat/message_parsing.hpp"
#include "tests/fuzz/replies.hpp"
#include "tests/fuzz/target.hpp"
#include "text/chat_template.hpp"

namespace troupe::fuzz {

/// A client sends each reply back with its next request, which must not be refused.
inline void check_as_history(const Message& message) {
  static const ChatTemplate chat_template(R"({% for m in messages %}{{ m.reasoning }}{{ m.content }}
      {% for call in m.tool_calls %}{{ call.function.arguments.items() | list | tojson }}{% endfor %}
      {% endfor %})",
                                          {});
  json::array calls;
  for (const auto& [name, arguments] : message.calls)
    calls.push_back({{"id", "1"}, {"function", {{"name", name}, {"arguments", arguments}}}});
  const json::value sent = json::object{{"role", "assistant"},
                                        {"content", message.content},
                                        {"reasoning", message.reasoning},
                                        {"tool_calls", calls}};
  const Chat chat{{parse_message(Field(sent), RequestLimits{}.max_nesting)}};
  const std::string prompt = chat_template.render_fitted(chat);
  require(prompt.starts_with(message.reasoning + message.content), "a reply is changed", prompt);
}

/// With the reasoning that its calls need, or else with any.
inline ReplyFormat random_format(const CallSyntax& syntax, std::string_view schema,
                                 Random& random) {
  ReplyFormat format = test::format_of(syntax, schema);
  format.parallel_calls = !random.one_in(4);
  format.reasoning = find_reasoning_syntax(syntax.needs_reasoning);
  if (format.reasoning != nullptr) {
    format.start = ReasoningStart::if_opened;
    return format;
  }
  format.reasoning = find_reasoning_syntax(random.one_in(4) ? "gemma4" : "qwen3");
  format.start = static_cast<ReasoningStart>(random.below(4));
  return format;
}

/// Whether the text has calls in this format.
inline bool check_reading(const ReplyFormat& format, const std::string& text, Random& random) {
  const Message message = read_message(format, text, random);
  TROUPE_CHECK(format.parallel_calls || message.calls.size() <= 1);
  TROUPE_CHECK(!message.calls.empty() || message.finish_reason == "stop");
  if (message.calls.empty() && format.start == ReasoningStart::content)
    require(message.content == text, "content is changed", text);
  for (const auto& [name, arguments] : message.calls) {
    const std::optional<json::value> parsed = try_json(arguments, 512);
    require(message.finish_reason == "stop" || (parsed && parsed->is_object()),
            "a finished call's arguments are no object", arguments);
  }
  check_as_history(message);
  return !message.calls.empty();
}

/// Each has values that some syntax could mistake for others, or could not spell.
inline constexpr std::array<std::string_view, 4> awkward_schemas{
    test::sample_schema, R"({"additionalProperties": {"type": ["string", "number", "array"]}})",
    R"({"required": ["a b", "n"], "properties": {"a:b>": {}, "n": {"type": ["string", "null"],
        "minLength": 2, "maxLength": 4}, "a b": {"enum": ["1", "true", "\n\"'", 2, false,
        {"k,": "<escape>"}, ["</parameter>", "</arg_value>"], "<|\"|>", "</arg_value>"]}}})",
    R"({"anyOf": [{"const": {"x": "5"}}, {"const": {"x": 6, "y": {"z": ["a"]}}},
        {"required": ["x"], "properties": {"x": {"type": "string", "pattern": "^[0-9 ]+$"}}}]})"};

/// Whether the text that it drew came to an end.
inline bool check_writing(const CallSyntax& syntax, Random& random) {
  const std::string_view schema = random.pick(awkward_schemas);
  ReplyFormat format = random_format(syntax, schema, random);
  // Random text seldom ends reasoning.
  if (format.start != ReasoningStart::if_opened) format.start = ReasoningStart::content;
  const StructuredOutput forced{.kind = StructuredOutput::Kind::no_text,
                                .tools = R"([{"name": "a", "strict": true, "parameters": )" +
                                         std::string(schema) +
                                         R"(}, {"name": "b", "parameters": {"type": "null"}}])"};
  return check_forced_calls(forced, format, random);
}

inline bool check_tool_call(std::string_view input) {
  const std::string text = to_valid_utf8(input);  // As the detokenizer gives it.
  const std::string cut =
      text.substr(0, valid_utf8_prefix(text.substr(0, Random(input).below(text.size() + 1))));
  Random random(input);
  const std::span<const CallSyntax> syntaxes = call_syntaxes();
  bool has_calls = false;
  for (const CallSyntax& syntax : syntaxes) {
    const bool may_call = syntax.place == CallPlace::bare || text.find(syntax.opener) != text.npos;
    if (!may_call && !random.one_in(8)) continue;
    ReplyFormat format = random_format(syntax, test::sample_schema, random);
    format.has_fixed_content = random.one_in(8);
    if (!check_reading(format, text, random)) continue;
    has_calls = true;
    check_reading(format, cut, random);
  }
  check_reading(random_format(plain_call_syntax(true), "{}", random), text, random);
  check_writing(random.pick(syntaxes), random);

  // Inside a string, no text can end a call or start another.
  const std::string arguments = to_json_text(json::object{{text, json::string_view(text)}});
  const std::string call =
      R"(<tool_call>{"name": "f", "arguments": )" + arguments + "}</tool_call>";
  const Message expected{.calls = {{"f", arguments}}, .finish_reason = "tool_calls"};
  TROUPE_CHECK(read_message({.calls = find_call_syntax("hermes")}, call, random) == expected);
  return has_calls;
}

inline Target tool_call_target() {
  const std::string call = R"({"name": "a", "arguments": {"x": [1, {"y": "é\"\\"}]}})";
  Target target{
      .check = check_tool_call,
      .seeds = {"1 < 2.\n<tool_call>\n" + call + "\n</tool_call><tool_call>" + call,
                " <think>\nHm\n</think>\n\n<tool_call>" + call + "</tool_call> Done",
                R"(<|python_tag|>{"type": "function", "name": "b", "parameters": {}}; )" + call,
                "[" + call + R"(, {"arguments": "{\"z\": 1}", "name": "c"}])", call,
                "<think>Hm.\n<tool_call>" + call + "</tool_call></think>",
                "Sure.\n```json\n" + call + "\n```", "Let me see. " + call,
                "<tool_call>{\"name\": \"\", \"arguments\": {\"x\": [\"\n\\d\", True,]}}",
                R"(a</think>{"name": "Ada", "age": 36})"},
      .words = split_words(R"(<tool_call> </tool_call> <|python_tag|> <think> </think> < </ name
              arguments parameters type id "name": "arguments": null None ``` { } [ ] " \ , ; : \ud83d
              <function=a> <parameter=n> <arg_key> <arg_value> call:a{ a( ) ' = to=functions.a)")};
  for (const test::Sample& sample : test::call_samples()) target.seeds.push_back(sample.text);
  target.seeds.push_back(
      "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
      "<|channel|>commentary to=functions.a<|message|>{}<|call|>");
  target.words.insert(target.words.end(), test::sample_markers().begin(),
                      test::sample_markers().end());
  return target;
}

}  // namespace troupe::fuzz
