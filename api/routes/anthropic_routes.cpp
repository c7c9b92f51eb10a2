// Anthropic's Messages API.
#include <boost/json/value.hpp>

#include "actors/server_port.hpp"
#include "api/anthropic/dialect.hpp"
#include "api/anthropic/request_parsing.hpp"
#include "api/routes/generation.hpp"
#include "api/routes/request_body.hpp"
#include "api/routes/routes.hpp"

namespace troupe::route {
namespace {

void create_message(const Call& call) {
  generate(call, anthropic::dialect);
}

void count_tokens(const Call& call) {
  Engine& engine = call.engine();
  Prompt prompt = parse_body(call, [&](const Field& body) {
    return anthropic::parse_prompt(body, ServerPort(engine).limits(), call.options.chat);
  });
  engine.tokenize(std::move(prompt), [exchange = call.exchange](auto result) {
    if (const auto* error = std::get_if<RequestError>(&result)) return exchange->send_error(*error);
    const std::size_t count = std::get<0>(result).size();
    boost::json::object reply{{"input_tokens", count}};
    reply["context_management"].emplace_object()["original_input_tokens"] = count;
    exchange->send_json(reply);
  });
}

}  // namespace

Routes anthropic_routes() {
  const ErrorForm form = anthropic::dialect.error_form;
  return {
      {"POST", "/v1/messages", Access::api_key, create_message, true, form},
      {"POST", "/v1/messages/count_tokens", Access::api_key, count_tokens, false, form},
  };
}

}  // namespace troupe::route
