#include "api/responses/request_parsing.hpp"

#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "api/chat/variables_parsing.hpp"
#include "api/openai/constraint_parsing.hpp"
#include "api/openai/sampling_parsing.hpp"
#include "api/responses/input_parsing.hpp"

namespace troupe::responses {
namespace {

namespace json = boost::json;

void refuse_what_needs_a_store(const Field& body) {
  if (const Field previous = body["previous_response_id"]; previous.is_on())
    throw NotStored(previous.path(), *previous.string());
  if (body["background"].boolean().value_or(false))
    body["background"].fail("is not supported, since this server stores no responses");
  for (const char* name : {"conversation", "prompt", "previous_input_messages"})
    body[name].refuse_if_on();
  body["enable_response_messages"].refuse_if_true();
}

void parse_text_format(const Field& format, Request& request) {
  const std::string type = format.type_or("text");
  if (type == "json_object") {
    add_constraint(request.structured_output, any_object(format));
  } else if (type == "json_schema") {
    add_constraint(request.structured_output, parse_schema(format["schema"]));
  } else if (type != "text") {
    format["type"].expect(R"("text", "json_object" or "json_schema")");
  }
}

std::optional<int> parse_logprobs(const Field& body, const RequestLimits& limits) {
  const int num_top = parse_num_alternatives(body["top_logprobs"], limits).value_or(0);
  for (const Field& wanted : body["include"].elements()) {
    if (wanted.string() == "message.output_text.logprobs") return num_top;
  }
  return std::nullopt;
}

void parse_lengths(const Field& body, Request& request) {
  request.max_tokens = body["max_output_tokens"].integer();
  if (request.max_tokens.value_or(1) < 1) body["max_output_tokens"].expect("at least 1");
  const std::string truncation = body["truncation"].string().value_or("disabled");
  if (truncation != "auto" && truncation != "disabled")
    body["truncation"].expect(R"("auto" or "disabled")");
}

json::object settings_of(const Field& body, const Request& request, bool parallel_calls) {
  json::object settings{{"background", false},
                        {"store", false},
                        {"previous_response_id", nullptr},
                        {"parallel_tool_calls", parallel_calls},
                        {"max_output_tokens", nullptr},
                        {"top_logprobs", request.logprobs.value_or(0)},
                        {"service_tier", "auto"},
                        {"tool_choice", "auto"},
                        {"tools", json::array()},
                        {"truncation", "disabled"}};
  if (request.max_tokens) settings["max_output_tokens"] = *request.max_tokens;
  for (const char* name :
       {"instructions", "metadata", "prompt_cache_key", "reasoning", "safety_identifier", "text",
        "tool_choice", "tools", "truncation", "user"}) {
    json::value& setting = settings[name];
    if (const Field given = body[name]) setting = given.json();
  }
  return settings;
}

}  // namespace

NotStored::NotStored(std::string field, std::string_view id)
    : RequestError(std::move(field), fmt::format("there is no response {}: this server stores "
                                                 "none, so send the whole conversation as input",
                                                 quote(id))) {}

Parsed parse_request(const Field& body, std::string_view id_header, const RequestLimits& limits,
                     const ChatOptions& chat) {
  refuse_what_needs_a_store(body);
  Request request = parse_sampling_of_one(body, limits);
  request.id = parse_request_id("resp_", body, id_header);
  request.logprobs = parse_logprobs(body, limits);
  parse_lengths(body, request);
  parse_text_format(body["text"]["format"], request);

  Options options{.id = request.id, .stream = body["stream"].boolean().value_or(false)};
  ToolUse use = parse_tool_use(body, options.tools);
  Chat input = parse_input(body, limits.max_nesting);
  input.variables_json =
      parse_variables(body, use.tools, {body["reasoning"]["effort"].string()}, chat);
  request.prompts.push_back({std::move(input)});
  options.settings.add_members(settings_of(body, request, use.parallel_calls));
  options.settings_bytes = std::ssize(JsonObjectWriter(options.settings).finish());
  options.message = parse_message_format(body, std::move(use), chat, request);
  return {std::move(request), std::move(options)};
}

}  // namespace troupe::responses
