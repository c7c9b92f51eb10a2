#include "api/chat/transcript.hpp"

#include <utility>

#include "api/chat/message_parsing.hpp"

namespace troupe {

namespace json = boost::json;

void Transcript::begin(std::string_view role) {
  end_message();
  role_ = role;
}

void Transcript::speak_as(std::string_view role) {
  if (role != role_) begin(role);
}

void Transcript::begin_result(std::string_view call_id) {
  begin("tool");
  fields_["tool_call_id"] = call_id;
}

void Transcript::add_text(std::string_view text) {
  if (!text.empty()) texts_.emplace_back(text);
}

void Transcript::add_reasoning(std::string_view text) {
  if (!text.empty()) reasoning_.append(reasoning_.empty() ? "" : "\n").append(text);
}

void Transcript::add_call(std::string_view id, std::string_view name, json::value arguments) {
  json::object call{{"id", id}, {"type", "function"}};
  json::object& function = call["function"].emplace_object();
  function["name"] = name;
  function["arguments"] = std::move(arguments);
  calls_.push_back(std::move(call));
}

Chat Transcript::finish(bool may_continue) && {
  if (may_continue && role_ == "assistant" && calls_.empty()) {
    chat_.continue_final_message = !texts_.empty();
    chat_.add_generation_prompt = texts_.empty();
    if (texts_.empty() && reasoning_.empty()) role_.clear();  // The reply takes its place.
  }
  end_message();
  return std::move(chat_);
}

void Transcript::end_message() {
  if (role_.empty()) return;
  json::object message = std::exchange(fields_, {});
  message["role"] = role_;
  if (texts_.size() > 1) {
    message["content"] = std::move(texts_);
  } else {
    message["content"] = texts_.empty() ? json::value("") : std::move(texts_.front());
  }
  texts_.clear();
  if (!reasoning_.empty()) message["reasoning"] = std::exchange(reasoning_, {});
  message["tool_calls"] = std::exchange(calls_, {});
  ChatMessage parsed = parse_message(Field(json::value(std::move(message))), max_nesting_);
  // An empty system message would only displace the template's own.
  if (role_ != "system" || !parsed.content->empty()) chat_.messages.push_back(std::move(parsed));
}

}  // namespace troupe
