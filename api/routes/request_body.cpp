#include "api/routes/request_body.hpp"

#include <fmt/core.h>

#include "actors/server_port.hpp"
#include "core/support/json.hpp"

namespace troupe {

void require_served(const ApiOptions& options, std::string_view model) {
  if (std::ranges::count(options.model_names, model) > 0) return;
  throw RequestError("model",
                     fmt::format("the model {} does not exist; this server has {}", quote(model),
                                 quote(options.model_names.front())),
                     RejectReason::unknown_model);
}

boost::json::value read_body(const Call& call) {
  boost::json::value body =
      call.exchange->take_json_body(ServerPort(call.engine()).limits().max_nesting);
  const std::string model = Field(body)["model"].string().value_or("");
  if (!model.empty()) require_served(call.options, model);
  return body;
}

}  // namespace troupe
