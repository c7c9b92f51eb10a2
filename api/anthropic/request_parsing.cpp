#include "api/anthropic/request_parsing.hpp"

#include <utility>

#include <boost/json/value.hpp>

#include "api/anthropic/history_parsing.hpp"
#include "api/anthropic/tool_parsing.hpp"
#include "api/chat/chat_parsing.hpp"
#include "api/chat/variables_parsing.hpp"
#include "api/openai/constraint_parsing.hpp"
#include "api/openai/sampling_parsing.hpp"

namespace troupe::anthropic {
namespace {

constexpr int min_budget_tokens = 1024;

Thinking parse_thinking(const Field& body, const ChatOptions& options) {
  const Field field = body["thinking"];
  Thinking thinking{.effort = body["output_config"]["effort"].string()};
  const std::string type = field.type_or("adaptive");
  if (type == "disabled") {
    // A model that writes on channels always reasons, and knows no effort below this.
    const bool must_reason = options.reasoning != nullptr && options.reasoning->channels;
    const std::string& effort = options.disabled_thinking_effort;
    if (effort != "auto") return {effort, false};
    return {must_reason ? "low" : "none", false};
  }
  if (type == "enabled") {
    const Field budget = field["budget_tokens"].required();
    const std::optional<int> max_tokens = body["max_tokens"].integer();
    if (*budget.integer() < min_budget_tokens || (max_tokens && budget.integer() >= max_tokens))
      budget.expect("at least 1024, and less than max_tokens");
    thinking.is_on = true;
  } else if (type != "adaptive") {
    field["type"].expect(R"("enabled", "disabled" or "adaptive")");
  }
  return thinking;
}

Prompt prompt_with(const Field& body, const boost::json::array& tools, const RequestLimits& limits,
                   const ChatOptions& options) {
  for (const char* name : {"mcp_servers", "container"}) body[name].refuse_if_on();
  Chat chat = parse_history(body, limits.max_nesting);
  chat.variables_json = parse_variables(body, tools, parse_thinking(body, options), options);
  return {std::move(chat)};
}

void parse_format(const Field& format, Request& request) {
  if (!format) return;
  if (format["type"].string().value_or("json_schema") != "json_schema")
    format["type"].expect("\"json_schema\"");
  add_constraint(request.structured_output, parse_schema(format["schema"]));
}

}  // namespace

Parsed parse_request(const Field& body, std::string_view id_header, const RequestLimits& limits,
                     const ChatOptions& chat) {
  Request request = parse_sampling_of_one(body, limits);
  request.id = parse_request_id("msg_", body, id_header);
  request.max_tokens = body["max_tokens"].required().integer();
  if (*request.max_tokens < 1) body["max_tokens"].expect("at least 1");
  if (const Field stop = body["stop_sequences"]) request.stop = parse_stop(stop, limits);
  parse_format(body["output_config"]["format"], request);
  parse_format(body["output_format"], request);  // Its name in the beta.

  ToolUse use = parse_tool_use(body);
  request.prompts.push_back(prompt_with(body, use.tools, limits, chat));
  if (chat.reasoning != nullptr && body["thinking"].type_or("") == "enabled")
    request.thinking_token_budget = body["thinking"]["budget_tokens"].integer();
  Options options{request.id, body["stream"].boolean().value_or(false),
                  parse_message_format(body, std::move(use), chat, request)};
  return {std::move(request), std::move(options)};
}

Prompt parse_prompt(const Field& body, const RequestLimits& limits, const ChatOptions& chat) {
  refuse_unsupported_fields(body);
  return prompt_with(body, parse_tool_use(body).tools, limits, chat);
}

}  // namespace troupe::anthropic
