#include "api/openai/prompt_parsing.hpp"

#include <boost/json/value.hpp>

#include "api/chat/message_parsing.hpp"
#include "api/chat/variables_parsing.hpp"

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

Prompt parse_chat(const Field& body, const json::array& tools, const ChatOptions& options,
                  int max_nesting) {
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
  chat.variables_json = parse_variables(body, tools, {body["reasoning_effort"].string()}, options);
  return {std::move(chat), body["add_special_tokens"].boolean()};
}

}  // namespace troupe
