#include "api/openai/prompt_parsing.hpp"

#include <boost/json/value.hpp>

#include "api/chat/message_parsing.hpp"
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
    if (!given["enable_thinking"]) variables["enable_thinking"] = *effort != "none";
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
