#include "api/pooling/input_parsing.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "api/chat/message_parsing.hpp"
#include "api/chat/variables_parsing.hpp"
#include "api/openai/sampling_parsing.hpp"
#include "api/pooling/foreign_ids.hpp"

namespace troupe::pooling {
namespace {

/// Null unless it is a list that has one.
const boost::json::value* first_element(const Field& field) {
  return field && field.json().is_array() ? field.json().get_array().if_contains(0) : nullptr;
}

bool is_list_of_inputs(const Field& field) {
  if (!field.json().is_array()) return false;
  const boost::json::value* first = first_element(field);
  return first == nullptr || first->is_string() || first->is_array();
}

Chat parse_conversation(const Field& messages, const Field& body, const Context& context) {
  Chat chat{.add_generation_prompt = body["add_generation_prompt"].boolean().value_or(false),
            .continue_final_message = body["continue_final_message"].boolean().value_or(false),
            .variables_json = parse_variables(body, {}, {}, context.chat)};
  if (chat.continue_final_message && chat.add_generation_prompt)
    body["continue_final_message"].fail("and add_generation_prompt cannot both be true");
  for (const Field& message : messages.elements())
    chat.messages.push_back(parse_message(message, context.limits.max_nesting));
  if (chat.messages.empty()) messages.fail("must not be an empty list");
  return chat;
}

Prompt parse_input(const Field& input, const Field& body, const Context& context) {
  const std::optional<bool> add_special_tokens = body["add_special_tokens"].boolean();
  const boost::json::value* first = first_element(input);
  if (body["messages"] || (first != nullptr && first->is_object()))
    return {parse_conversation(input, body, context), add_special_tokens};
  if (input && input.json().is_string()) return {*input.string(), add_special_tokens};
  if (first == nullptr)
    input.expect("a string, or a list of token ids or messages that is not empty");
  std::vector<TokenId> tokens = *input.integers();
  if (add_special_tokens.value_or(true)) require_own_frame(input, tokens, context.tokenizer);
  return {std::move(tokens)};
}

}  // namespace

Request parse_shared_fields(const Field& body, PoolingTask task, std::string_view id_prefix,
                            const Context& context) {
  if (body["normalize"]) body["normalize"].fail("is now called use_activation");
  body["chat_template"].refuse_if_on();
  parse_word(body["padding"], {"do_not_pad"});
  Request request{.id = parse_request_id(id_prefix, body, context.id_header),
                  .priority = body["priority"].integer64().value_or(0),
                  .truncate_prompt_tokens = body["truncate_prompt_tokens"].integer(),
                  .cache_salt = body["cache_salt"].string().value_or("")};
  request.pooling = {.task = task, .use_activation = body["use_activation"].boolean()};
  request.truncation_side = parse_truncation_side(body).value_or(Side::right);
  return request;
}

std::vector<Prompt> parse_inputs(const Field& body, const Context& context) {
  if (body["input"] && body["messages"]) body["input"].fail("and messages cannot both be given");
  const Field input = body["messages"] ? body["messages"] : body["input"];
  if (!input) input.fail("or messages is required");
  if (!is_list_of_inputs(input)) return {parse_input(input, body, context)};
  check_num_inputs(input, context.limits);
  std::vector<Prompt> prompts;
  for (const Field& element : input.elements())
    prompts.push_back(parse_input(element, body, context));
  return prompts;
}

PoolingTask parse_task(const Field& field, const std::vector<PoolingTask>& offered) {
  constexpr std::array names{"embed", "classify", "token_embed", "token_classify"};
  std::vector<std::string_view> words;
  words.reserve(offered.size());
  for (const PoolingTask task : offered) words.emplace_back(names[static_cast<std::size_t>(task)]);
  return offered[parse_word(field, words)];
}

void check_num_inputs(const Field& list, const RequestLimits& limits, std::size_t num_more) {
  if (list.size() == 0) list.fail("must not be an empty list");
  if (std::cmp_less_equal(list.size() + num_more, limits.max_choices)) return;
  list.fail(fmt::format("makes {} prompts; the limit for a request is {} (--max-choices)",
                        list.size() + num_more, limits.max_choices));
}

void check_copies(const Field& query, const Prompt& prompt, std::size_t num_copies) {
  constexpr std::size_t max_bytes = 32 << 20;
  const std::size_t num_bytes = prompt.size_bytes() * num_copies;
  if (num_copies == 1 || num_bytes <= max_bytes) return;
  query.fail(fmt::format("would take {} bytes, as it is repeated in {} prompts; the limit is {}",
                         num_bytes, num_copies, max_bytes));
}

int parse_word(const Field& field, const std::vector<std::string_view>& words) {
  if (!field) return 0;
  const auto found = std::ranges::find(words, *field.string());
  if (found == words.end()) field.expect(fmt::format(R"("{}")", fmt::join(words, R"(" or ")")));
  return static_cast<int>(found - words.begin());
}

}  // namespace troupe::pooling
