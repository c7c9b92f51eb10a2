#include "api/http/cors.hpp"

#include <algorithm>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/asio/ip/address.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"

namespace troupe {
namespace {

bool is_allowed(const CorsOptions& options, std::string_view origin) {
  return std::ranges::any_of(options.allowed_origins, [&](const std::string& allowed) {
    return allowed == "*" || boost::iequals(allowed, origin);
  });
}

/// By its spelling alone, since whoever owns a name can point it at 127.0.0.1.
bool is_this_machine(std::string_view host_and_port) {
  const std::string_view host = host_and_port.starts_with('[')
                                    ? host_and_port.substr(1, host_and_port.find(']') - 1)
                                    : host_and_port.substr(0, host_and_port.find(':'));
  if (boost::iequals(host, "localhost") || boost::iends_with(host, ".localhost")) return true;
  boost::system::error_code error;
  const auto address = boost::asio::ip::make_address(std::string(host), error);
  return !error && (address.is_loopback() || address.is_unspecified());
}

}  // namespace

bool is_foreign_page(const CorsOptions& options, std::string_view origin) {
  if (origin.empty() || is_allowed(options, origin)) return false;
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (boost::istarts_with(origin, scheme)) return !is_this_machine(origin.substr(scheme.size()));
  }
  // Any page can have its origin sent as "null", from a sandboxed frame.
  return origin.find("://") == std::string_view::npos;
}

void add_cors_headers(const CorsOptions& options, Exchange& exchange) {
  const std::string origin(exchange.request().header("origin"));
  if (!options.allowed_origins.empty()) exchange.add_header("Vary", "Origin");
  if (origin.empty() || !is_allowed(options, origin)) return;
  exchange.add_header("Access-Control-Allow-Origin", origin);
  if (options.allow_credentials) exchange.add_header("Access-Control-Allow-Credentials", "true");
  exchange.add_header("Access-Control-Expose-Headers",
                      "Retry-After, X-Request-Id, endpoint-load-metrics");
}

bool answer_preflight(const CorsOptions& options, Exchange& exchange) {
  const HttpRequest& request = exchange.request();
  const std::string_view origin = request.header("origin");
  if (request.method != "OPTIONS" || origin.empty() ||
      request.header("access-control-request-method").empty()) {
    return false;
  }
  if (!is_allowed(options, origin)) {
    exchange.send_error(403, fmt::format("{} is not in --allowed-origins", quote(origin)));
    return true;
  }
  exchange.add_header("Access-Control-Allow-Methods", "GET, HEAD, POST");
  if (const auto wanted = request.header("access-control-request-headers"); !wanted.empty())
    exchange.add_header("Access-Control-Allow-Headers", std::string(wanted));
  exchange.add_header("Access-Control-Max-Age", "600");
  exchange.send(200, "", "");
  return true;
}

}  // namespace troupe
