#include "api/chat/message_parsing.hpp"

#include <boost/json/value.hpp>

#include "api/chat/tool_parsing.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

/// Unset for a part whose text is null.
std::optional<std::string> parse_part(const Field& part) {
  if (part.required().json().is_string()) return part.string();
  const std::string type = part["type"].string().value_or("text");
  std::string_view key;
  if (type == "text" || type == "input_text" || type == "output_text") key = "text";
  if (type == "refusal" || type == "thinking") key = type;
  if (type == "tool_reference") key = "name";
  if (key.empty()) {
    part["type"].expect(
        "a kind of text (text, input_text, output_text, refusal, thinking or tool_reference)");
  }
  // Its text may be under some other key, and would be lost.
  if (!part.json().get_object().contains(key)) part[key].required();
  return part[key].string();
}

/// Claude Code starts its system text with a line that is for Anthropic's billing. The line changes
/// with each request, so nothing after it would be found in the prefix cache.
bool strip_billing_line(std::string& text) {
  if (!text.starts_with("x-anthropic-billing-header")) return false;
  const std::size_t end = text.find('\n');
  text.erase(0, end == text.npos ? end : end + 1);
  return true;
}

/// As in vLLM, parts are joined by newlines, and an empty one adds none.
void parse_content(const Field& content, ChatMessage& message) {
  const bool is_system = message.role == "system";
  std::string& text = message.content.emplace();
  if (content && content.json().is_string()) {
    text = *content.string();
    if (is_system) strip_billing_line(text);
    return;
  }
  if (content && !content.json().is_array()) content.expect("a string or a list of text parts");
  std::vector<std::string>& parts = message.parts.emplace();
  parts.reserve(content.size());
  for (const Field& element : content.elements()) {
    std::optional<std::string> part = parse_part(element);
    if (!part || (is_system && strip_billing_line(*part) && part->empty())) continue;
    if (!part->empty()) text.append(text.empty() ? "" : "\n").append(*part);
    parts.push_back(std::move(*part));
  }
}

bool has_text(const Field& field) {
  return field.is_on() && field.json().is_string();
}

}  // namespace

ChatMessage parse_message(const Field& message, int max_nesting) {
  ChatMessage parsed{.role = *message.required()["role"].required().string()};
  parse_content(message["content"], parsed);
  // OpenAI's API puts a refusal in place of the content, and no template looks for it there.
  if (parsed.content->empty() && has_text(message["refusal"]))
    parsed = {.role = parsed.role, .content = message["refusal"].string()};

  json::object others;
  for (const auto& member : message.json().get_object()) {
    const std::string_view key = member.key();
    if (key != "role" && key != "content" && key != "tool_calls" && !member.value().is_null())
      others[key] = member.value();
  }
  if (!message["reasoning"].is_on() && has_text(message["reasoning_content"]))
    others["reasoning"] = message["reasoning_content"].json();
  // Templates test for the key, so an empty list is left out.
  if (const Field calls = message["tool_calls"]; calls.is_on()) {
    parsed.other_fields_json = with_past_calls(others, calls, max_nesting);
  } else if (!others.empty()) {
    parsed.other_fields_json = to_json_text(std::move(others));
  }
  return parsed;
}

}  // namespace troupe
