// A model's output: its reasoning and its tool calls are the same however it is cut into deltas.
#pragma once

#include "api/chat/message_parsing.hpp"
#include "api/chat/message_writer.hpp"
#include "tests/fuzz/grammar_walk.hpp"
#include "tests/fuzz/target.hpp"
#include "text/chat_template.hpp"

namespace troupe::fuzz {

/// As a client joins it.
struct Message {
  std::string content;
  std::string reasoning;
  std::vector<std::pair<std::string, std::string>> calls;  ///< Names and arguments.
  std::string_view finish_reason;

  bool operator==(const Message&) const = default;

  static std::string text_of(const json::value& object, std::string_view key) {
    const json::value* value = object.as_object().if_contains(key);
    std::string text(value == nullptr || value->is_null() ? "" : value->as_string());
    TROUPE_CHECK(is_valid_utf8(text));
    return text;
  }

  void add(const json::value& part) {
    content += text_of(part, "content");
    reasoning += text_of(part, "reasoning");
    if (!part.as_object().contains("tool_calls")) return;
    for (const json::value& call : part.at("tool_calls").as_array()) {
      if (call.as_object().contains("id"))
        calls.emplace_back(text_of(call.at("function"), "name"), "");
      const json::value* index = call.as_object().if_contains("index");
      TROUPE_CHECK(!calls.empty() && (index == nullptr || *index == std::ssize(calls) - 1));
      calls.back().second += text_of(call.at("function"), "arguments");
    }
  }
};

/// Checks that a stream gives the same.
inline Message read_message(const MessageFormat& format, std::string_view text, Random& random) {
  MessageWriter writer(format, *speller().tokenizer, {});
  Message whole;
  whole.add(writer.whole(text));
  whole.finish_reason = writer.name_of_finish(FinishReason::stop);

  MessageWriter stream(format, *speller().tokenizer, {});
  Message joined;
  const std::size_t max_bytes = random.one_in(2) ? 2 : 24;
  for (bool is_last = false; !is_last;) {
    const std::string_view piece = text.substr(
        0, valid_utf8_prefix(text.substr(0, random.below(random.one_in(8) ? 5 : max_bytes))));
    text.remove_prefix(piece.size());
    is_last = text.empty() && random.one_in(2);
    joined.add(stream.delta(piece, is_last));
  }
  joined.finish_reason = stream.name_of_finish(FinishReason::stop);
  TROUPE_CHECK(joined == whole);
  return whole;
}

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

inline bool check_tool_call(std::string_view input) {
  const std::string text = to_valid_utf8(input);  // As the detokenizer gives it.
  Random random(input);
  bool has_calls = false;
  for (const CallSyntax& syntax : {hermes_syntax, llama3_syntax, forced_syntax}) {
    const MessageFormat format{.calls = syntax,
                               .parallel_calls = !random.one_in(4),
                               .reasoning = static_cast<ReasoningStart>(random.below(4)),
                               .tool_names = {"a", "b"}};
    const Message message = read_message(format, text, random);
    TROUPE_CHECK(format.parallel_calls || message.calls.size() <= 1);
    TROUPE_CHECK(!message.calls.empty() || message.finish_reason == "stop");
    if (message.calls.empty() && format.reasoning == ReasoningStart::content)
      TROUPE_CHECK(message.content == text);
    for (const auto& [name, arguments] : message.calls) {
      const std::optional<json::value> parsed = try_json(arguments, 512);
      require(message.finish_reason == "stop" || (parsed && parsed->is_object()),
              "a finished call's arguments are no object", arguments);
    }
    check_as_history(message);
    has_calls = has_calls || !message.calls.empty();
  }

  // Inside a string, no text can end a call or start another.
  const std::string arguments = to_json_text(json::object{{text, json::string_view(text)}});
  const std::string call =
      R"(<tool_call>{"name": "f", "arguments": )" + arguments + "}</tool_call>";
  const Message expected{.calls = {{"f", arguments}}, .finish_reason = "tool_calls"};
  TROUPE_CHECK(read_message({.calls = hermes_syntax}, call, random) == expected);
  return has_calls;
}

inline Target tool_call_target() {
  const std::string call = R"({"name": "a", "arguments": {"x": [1, {"y": "é\"\\"}]}})";
  return {.check = check_tool_call,
          .seeds = {"1 < 2.\n<tool_call>\n" + call + "\n</tool_call><tool_call>" + call,
                    " <think>\nHm\n</think>\n\n<tool_call>" + call + "</tool_call> Done",
                    R"(<|python_tag|>{"type": "function", "name": "b", "parameters": {}}; )" + call,
                    "[" + call + R"(, {"arguments": "{\"z\": 1}", "name": "c"}])", call,
                    "<think>Hm.\n<tool_call>" + call + "</tool_call></think>",
                    "Sure.\n```json\n" + call + "\n```", "Let me see. " + call,
                    "<tool_call>{\"name\": \"\", \"arguments\": {\"x\": [\"\n\\d\", True,]}}",
                    R"(a</think>{"name": "Ada", "age": 36})"},
          .words = split_words(R"(<tool_call> </tool_call> <|python_tag|> <think> </think> < </ name
              arguments parameters type id "name": "arguments": null None ``` { } [ ] " \ , ; : \ud83d)")};
}

}  // namespace troupe::fuzz
