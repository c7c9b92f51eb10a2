// OpenAI's Responses API. No response is stored.
#include <fmt/core.h>

#include "api/responses/dialect.hpp"
#include "api/responses/request_parsing.hpp"
#include "api/routes/generation.hpp"
#include "api/routes/routes.hpp"
#include "core/support/json.hpp"

namespace troupe::route {
namespace {

void create_response(const Call& call) try {
  generate(call, responses::dialect);
} catch (const responses::NotStored& error) {
  call.exchange->send_error(404, error);
}

void get_response(const Call& call) {
  call.exchange->send_error(404, responses::NotStored("response_id", call.parameter));
}

void cancel_response(const Call& call) {
  constexpr std::string_view ending = "/cancel";
  if (!call.parameter.ends_with(ending)) {
    return call.exchange->send_error(
        404, fmt::format("there is no route {}", quote(call.exchange->request().path)));
  }
  const std::string_view id = call.parameter.substr(0, call.parameter.size() - ending.size());
  call.exchange->send_error(404, responses::NotStored("response_id", id));
}

}  // namespace

Routes responses_routes() {
  return {
      {"POST", "/v1/responses", Access::api_key, create_response, true},
      {"GET", "/v1/responses/{id}", Access::api_key, get_response},
      {"POST", "/v1/responses/{id}/cancel", Access::api_key, cancel_response},
  };
}

}  // namespace troupe::route
