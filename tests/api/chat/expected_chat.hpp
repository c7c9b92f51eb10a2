// Compares the chat of another dialect with that of a chat completion.
#pragma once

#include <string>

#include <boost/json/value.hpp>

#include "api/openai/request_parsing.hpp"
#include "core/support/json.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {

inline ChatOptions hermes_options() {
  return {.enable_auto_tool_choice = true, .calls = find_call_syntax("hermes")};
}

/// All that a template is given, with objects that compare in any order of keys.
inline boost::json::value template_input(const Request& request) {
  const Chat& chat = std::get<Chat>(request.prompts.at(0).content);
  const auto parsed = [](const std::string& text) {
    return parse_json(text.empty() ? "{}" : text);
  };
  boost::json::array messages;
  for (const ChatMessage& message : chat.messages)
    messages.push_back({message.role, message.content.value(), parsed(message.other_fields_json)});
  return {messages, chat.add_generation_prompt, chat.continue_final_message,
          parsed(chat.variables_json)};
}

inline void check_same_chat(const Request& request, const std::string& chat_body) {
  const Request expected = parse_generation_request(Endpoint::chat, Field(parse_json(chat_body)),
                                                    "", {}, hermes_options())
                               .request;
  CAPTURE(to_json_text(template_input(request)), to_json_text(template_input(expected)));
  CHECK((template_input(request) == template_input(expected)));
}

}  // namespace troupe::test
