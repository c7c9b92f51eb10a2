#include "api/chat/message_parsing.hpp"

#include <algorithm>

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

/// A kept part takes 32 bytes, and a bare string as few as 3 of the body. Any other part takes at
/// least 11, so without lists of short strings the parts stay within three times the body's size.
bool is_worth_keeping_apart(const json::array& parts) {
  constexpr std::size_t short_bytes = 8;
  constexpr int max_short_strings = 8;
  return std::ranges::count_if(parts, [](const json::value& part) {
           return part.is_string() && part.get_string().size() < short_bytes;
         }) <= max_short_strings;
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
  if (!content || is_worth_keeping_apart(content.json().get_array())) message.parts.emplace();
  for (const Field& element : content.elements()) {
    std::optional<std::string> part = parse_part(element);
    if (!part || (is_system && strip_billing_line(*part) && part->empty())) continue;
    if (!part->empty()) text.append(text.empty() ? "" : "\n").append(*part);
    if (message.parts) message.parts->push_back(std::move(*part));
  }
  if (message.parts) message.parts->shrink_to_fit();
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
