#include "api/openai/prompt_parsing.hpp"

#include <boost/json/value.hpp>

#include "api/chat/tool_parsing.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

/// Or else it is one prompt, which may be a list of token ids.
bool is_list_of_prompts(const Field& prompt) {
  const json::array* list = prompt ? prompt.json().if_array() : nullptr;
  return list != nullptr && (list->empty() || !list->front().is_number());
}

Prompt parse_prompt(const Field& prompt, std::optional<bool> add_special_tokens) {
  if (prompt && prompt.json().is_string()) return {*prompt.string(), add_special_tokens};
  if (!prompt || !prompt.json().is_array()) prompt.expect("a string or a list of token ids");
  return {*prompt.integers()};
}

/// Text parts are joined by newlines, as vLLM does for templates that take a string.
std::optional<std::string> parse_content(const Field& content) {
  if (!content || content.json().is_string()) return content.string();
  if (!content.json().is_array()) content.expect("a string or a list of text parts");
  std::string text;
  for (const char* separator = ""; const Field& part : content.elements()) {
    text += std::exchange(separator, "\n");
    if (part.required().json().is_string()) {
      text += *part.string();
      continue;
    }
    if (part["type"].string().value_or("text") != "text")
      part["type"].expect("\"text\", the only kind of content that is supported");
    text += *part["text"].required().string();
  }
  return text;
}

ChatMessage parse_message(const Field& message, int max_nesting) {
  ChatMessage parsed{.role = *message.required()["role"].required().string(),
                     .content = parse_content(message["content"])};
  if (!parsed.content && parsed.role != "assistant") message["content"].required();
  if (!parsed.content) parsed.content = "";  // As in vLLM: most templates cannot take none.
  json::object others;
  for (const auto& member : message.json().get_object()) {
    const std::string_view key = member.key();
    if (key != "role" && key != "content" && key != "tool_calls" && !member.value().is_null())
      others[key] = member.value();
  }
  // Templates test for the key, so an empty list is left out.
  if (const Field calls = message["tool_calls"]; calls.is_on())
    others["tool_calls"] = parse_past_calls(calls, max_nesting);
  if (!others.empty()) parsed.other_fields_json = to_json_text(std::move(others));
  return parsed;
}

json::object parse_variables(const Field& body) {
  const Field given = body["chat_template_kwargs"];
  if (given && !given.json().is_object()) given.expect("an object");
  json::object variables = given ? given.json().get_object() : json::object();
  if (const Field tools = body["tools"]; tools.is_on()) variables["tools"] = parse_tools(tools);
  if (const Field documents = body["documents"]; documents.is_on()) {
    if (!documents.json().is_array()) documents.expect("a list");
    variables["documents"] = documents.json();
  }
  if (const auto effort = body["reasoning_effort"].string()) {
    variables["reasoning_effort"] = *effort;
    variables.emplace("enable_thinking", *effort != "none");
  }
  return variables;
}

}  // namespace

std::vector<Prompt> parse_prompts(const Field& body) {
  const Field prompt = body["prompt"].required();
  const std::optional<bool> add_special_tokens = body["add_special_tokens"].boolean();
  if (!is_list_of_prompts(prompt)) return {parse_prompt(prompt, add_special_tokens)};
  std::vector<Prompt> prompts;
  for (const Field& element : prompt.elements())
    prompts.push_back(parse_prompt(element, add_special_tokens));
  return prompts;
}

std::size_t count_prompts(const Field& body) {
  const Field prompt = body["prompt"];
  return is_list_of_prompts(prompt) ? prompt.size() : 1;
}

Prompt parse_chat(const Field& body, int max_nesting) {
  Chat chat;
  const auto messages = body["messages"].required().elements();
  chat.messages.reserve(messages.size());
  for (const Field& message : messages)
    chat.messages.push_back(parse_message(message, max_nesting));
  if (chat.messages.empty()) body["messages"].fail("must not be an empty list");
  chat.continue_final_message = body["continue_final_message"].boolean().value_or(false);
  chat.add_generation_prompt =
      body["add_generation_prompt"].boolean().value_or(!chat.continue_final_message);
  if (chat.continue_final_message && chat.add_generation_prompt) {
    body["continue_final_message"].fail("and add_generation_prompt cannot both be true");
  }
  if (json::object variables = parse_variables(body); !variables.empty())
    chat.variables_json = to_json_text(std::move(variables));
  return {std::move(chat), body["add_special_tokens"].boolean()};
}

}  // namespace troupe
