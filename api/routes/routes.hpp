// What a route is, and what it is given.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "actors/engine.hpp"
#include "api/chat/chat_options.hpp"
#include "api/http/cors.hpp"
#include "api/http/exchange.hpp"
#include "api/routes/tenant.hpp"

namespace troupe {

struct ApiOptions {
  std::vector<std::string> model_names;  ///< What `model` may be. Replies give the first.
  std::string model_source;              ///< The folder or hub name.
  std::shared_ptr<TenantDirectory> tenants = std::make_shared<TenantDirectory>();
  bool per_request_metrics = true;
  bool prompt_tokens_details = true;  ///< Whether clients learn how much was cached.
  bool force_include_usage = false;
  bool tokens_as_ids = false;       ///< In logprobs, unless a request says otherwise.
  bool request_id_headers = false;  ///< Every reply has X-Request-Id.
  ChatFlags chat_flags;
  ChatOptions chat;  ///< Set once the model has loaded, and not to be read before.
  CorsOptions cors;
  bool updates_adapters = false;  ///< The routes that load and unload them are on.
  bool control_routes = false;
  std::string root_path;                     ///< A prefix that a proxy may leave on a path.
  std::int64_t max_working_bytes = 1 << 30;  ///< To parse a body, or to detokenize.
};

/// A request that has reached its route. A route throws RequestError, or replies sooner or later.
struct Call {
  const ApiOptions& options;
  Engine* engine_if_loaded;
  std::shared_ptr<Exchange> exchange;
  std::string_view parameter;  ///< The end of the path, decoded, where the pattern has one.
  std::string_view route;      ///< The pattern.
  const Tenant& tenant;        ///< On an open route it may be nobody: no name, and no admin.

  /// Throws a RequestError while the model loads.
  Engine& engine() const;
};

enum class Access : std::uint8_t {
  open,
  api_key,
  admin,  ///< For what affects or shows every tenant.
};

struct Route {
  std::string_view method;
  std::string_view pattern;  ///< It may end in a parameter such as `{id}`, which takes the rest.
  Access access;
  void (*handle)(const Call&);
  bool generates = false;  ///< Each of its requests counts as an outcome or as a rejection.
  ErrorForm error_form = error_object;  ///< Of every refusal at its path, the router's too.
};

using Routes = std::vector<Route>;

/// Each file of routes lists its own. Of two that match a request, the earlier one gets it.
namespace route {

Routes token_routes();
Routes model_routes();
Routes responses_routes();
Routes anthropic_routes();
Routes pooling_routes();
Routes adapter_routes();
Routes control_routes();
Routes settings_routes();
Routes status_routes();
Routes metrics_routes();
Routes request_routes();
Routes dashboard_routes();

inline Routes all() {
  Routes routes;
  for (const Routes& rows :
       {token_routes(), model_routes(), responses_routes(), anthropic_routes(), pooling_routes(),
        adapter_routes(), control_routes(), settings_routes(), status_routes(), metrics_routes(),
        request_routes(), dashboard_routes()})
    routes.insert(routes.end(), rows.begin(), rows.end());
  return routes;
}

}  // namespace route
}  // namespace troupe
