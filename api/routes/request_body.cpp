#include "api/routes/request_body.hpp"

#include <fmt/core.h>

#include "actors/server_port.hpp"
#include "core/support/json.hpp"

namespace troupe {

AdapterPtr require_served(const Call& call, std::string_view model) {
  const ApiOptions& options = call.options;
  if (std::ranges::count(options.model_names, model) > 0) return nullptr;
  if (AdapterPtr adapter = call.engine().find_adapter(model)) return adapter;
  throw RequestError("model",
                     fmt::format("the model {} does not exist; this server has {}", quote(model),
                                 quote(options.model_names.front())),
                     RejectReason::unknown_model);
}

boost::json::value read_body(const Call& call) {
  boost::json::value body =
      call.exchange->take_json_body(ServerPort(call.engine()).limits().max_nesting);
  const std::string model = Field(body)["model"].string().value_or("");
  if (!model.empty()) require_served(call, model);
  return body;
}

}  // namespace troupe
