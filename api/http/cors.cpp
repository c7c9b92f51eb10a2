#include "api/http/cors.hpp"

#include <algorithm>

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"

namespace troupe {
namespace {

bool is_allowed(const CorsOptions& options, std::string_view origin) {
  return std::ranges::any_of(options.allowed_origins, [&](const std::string& allowed) {
    return allowed == "*" || boost::iequals(allowed, origin);
  });
}

}  // namespace

bool apply_cors(const CorsOptions& options, Exchange& exchange) {
  const HttpRequest& request = exchange.request();
  const std::string origin(request.header("origin"));
  if (!options.allowed_origins.empty()) exchange.add_header("Vary", "Origin");
  if (origin.empty()) return false;
  const bool is_preflight =
      request.method == "OPTIONS" && !request.header("access-control-request-method").empty();
  if (!is_allowed(options, origin)) {
    if (is_preflight)
      exchange.send_error(403, fmt::format("{} is not in --allowed-origins", quote(origin)));
    return is_preflight;
  }
  exchange.add_header("Access-Control-Allow-Origin", origin);
  if (options.allow_credentials) exchange.add_header("Access-Control-Allow-Credentials", "true");
  if (!is_preflight) {
    exchange.add_header("Access-Control-Expose-Headers", "Retry-After, endpoint-load-metrics");
    return false;
  }
  exchange.add_header("Access-Control-Allow-Methods", "GET, HEAD, POST");
  if (const auto wanted = request.header("access-control-request-headers"); !wanted.empty())
    exchange.add_header("Access-Control-Allow-Headers", std::string(wanted));
  exchange.add_header("Access-Control-Max-Age", "600");
  exchange.send(200, "", "");
  return true;
}

}  // namespace troupe
