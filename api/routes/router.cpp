#include "api/routes/router.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include <fmt/core.h>

#include "actors/refusal.hpp"
#include "actors/server_port.hpp"
#include "api/random_id.hpp"
#include "api/routes/load_header.hpp"
#include "api/routes/measured_reply.hpp"
#include "core/support/json.hpp"
#include "core/support/percent_decode.hpp"

namespace troupe {
namespace {

std::string_view without_last_slashes(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

/// What routes are matched against. A parameter keeps a last slash that is percent-encoded.
std::string plain_path(const HttpRequest& request) {
  return percent_decode(without_last_slashes(request.path));
}

/// The pattern up to its parameter.
std::string_view prefix_of(const Route& route) {
  return route.pattern.substr(0, route.pattern.find('{'));
}

bool matches(const Route& route, std::string_view path) {
  const std::string_view prefix = prefix_of(route);
  return prefix == route.pattern ? without_last_slashes(path) == prefix : path.starts_with(prefix);
}

bool allows(const Route& route, std::string_view method) {
  return method == route.method || (method == "HEAD" && route.method == "GET");
}

bool admits(const Route& route, const std::optional<Tenant>& tenant) {
  return route.access == Access::open ||
         (tenant && (route.access == Access::api_key || tenant->is_admin));
}

const Routes& all_routes() {
  static const Routes routes = route::all();
  return routes;
}

/// The route for its path and method, or else one for its path, or else null.
const Route* find_route(const HttpRequest& request) {
  const std::string path = plain_path(request);
  const Route* found = nullptr;
  for (const Route& route : all_routes()) {
    if (!matches(route, path)) continue;
    if (allows(route, request.method)) return &route;
    if (found == nullptr) found = &route;
  }
  return found;
}

std::string methods_at(std::string_view pattern) {
  std::string methods;
  for (const Route& route : all_routes()) {
    if (route.pattern == pattern) methods.append(methods.empty() ? "" : ", ").append(route.method);
  }
  return methods;
}

/// A proxy may strip the prefix of --root-path, or leave it on.
HttpRequest below_root(HttpRequest request, std::string_view root_path) {
  const std::string root(without_last_slashes(root_path));
  if (!root.empty() && request.path.starts_with(root + '/') && find_route(request) == nullptr)
    request.path.erase(0, root.size());
  return request;
}

/// The `handler` label of a request that matches no route.
constexpr std::string_view no_handler = "none";

/// A label never takes a value from a request.
std::string_view method_label(std::string_view method) {
  static constexpr std::array known{"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PATCH"};
  const auto* found = std::ranges::find(known, method);
  return found == known.end() ? "OTHER" : *found;
}

}  // namespace

Engine& Call::engine() const {
  if (engine_if_loaded == nullptr)
    throw RequestError("", "the model is still loading", RejectReason::unavailable);
  return *engine_if_loaded;
}

void Router::attach(Engine& engine) {
  options_.chat = choose_chat_options(options_.chat_flags, ServerPort(engine).tokenizer_config());
  counter_.attach(engine);
  engine_ = &engine;
}

bool Router::wants_body(const HttpRequest& head) const {
  const Route* route =
      find_route(below_root({.method = head.method, .path = head.path}, options_.root_path));
  return route != nullptr && allows(*route, head.method) && head.method == "POST" &&
         !is_from_unwelcome_page(head) && admits(*route, tenant_of(head));
}

void Router::handle(HttpRequest request, std::shared_ptr<Responder> responder) {
  request = below_root(std::move(request), options_.root_path);
  const Route* route = find_route(request);
  const auto exchange = make_exchange(std::move(request), std::move(responder));
  if (answer_preflight(options_.cors, *exchange)) return;
  if (is_from_unwelcome_page(exchange->request())) {
    return exchange->send_error(
        403, fmt::format("a page of {} may not call a server that has no --api-key, unless it is "
                         "in --allowed-origins",
                         quote(exchange->request().header("origin"))));
  }
  if (route == nullptr)
    return exchange->send_error(
        404, fmt::format("there is no route {}", quote(exchange->request().path)));
  if (!allows(*route, exchange->request().method)) {
    const std::string methods = methods_at(route->pattern);
    exchange->add_header("Allow", methods);
    return exchange->send_error(405, fmt::format("{} takes only {}", route->pattern, methods));
  }
  const std::optional<Tenant> tenant = tenant_of(exchange->request());
  if (!admits(*route, tenant)) {
    if (tenant) {
      return exchange->send_error(
          403, fmt::format(
                   "{} affects every tenant, so it needs an admin's key: the first --api-key, or "
                   "one with \"admin: true\" in --tenants",
                   route->pattern));
    }
    exchange->add_header("WWW-Authenticate", "Bearer");
    return exchange->send_error(
        401,
        "the API key is missing or wrong; send it as \"Authorization: Bearer KEY\" or "
        "\"x-api-key: KEY\"");
  }
  if (route->access != Access::open && exchange->request().is_on_reserve) {
    return exchange->send_error(
        {"", "the server has as many connections as it may (ulimit -Hn, --max-connections)",
         RejectReason::queue_full});
  }
  const auto run = [this, route, exchange, caller = tenant.value_or(Tenant{})] {
    if (const auto eviction = exchange->responder().share().eviction())
      return exchange->send_error(*eviction);
    try {
      const std::string parameter =
          plain_path(exchange->request()).substr(prefix_of(*route).size());
      route->handle({options_, engine_, exchange, parameter, route->pattern, caller});
    } catch (const RequestError& error) {
      exchange->send_error(error);
    } catch (const std::bad_alloc&) {
      if (exchange->is_submitted()) throw;  // The reply is the engine's to send.
      exchange->send_error(refusal_for(std::current_exception()));
    }
  };
  const bool is_small = std::ssize(exchange->request().body) <= BufferShare::small_bytes;
  exchange->responder().post(is_small ? Lane::server : Lane::large_body, run);
}

void Router::refuse(HttpRequest head, int status, const std::string& message,
                    std::shared_ptr<Responder> responder) {
  const RejectReason reason = status == 503 ? RejectReason::queue_full : RejectReason::invalid;
  make_exchange(below_root(std::move(head), options_.root_path), std::move(responder))
      ->send_error(status, RequestError("", message, reason));
}

std::shared_ptr<Exchange> Router::make_exchange(HttpRequest request,
                                                std::shared_ptr<Responder> responder) {
  const Route* route = find_route(request);
  responder = measure_reply(std::move(responder), request, method_label(request.method),
                            route != nullptr ? route->pattern : no_handler, counter_);
  auto exchange = std::make_shared<Exchange>(std::move(request), std::move(responder),
                                             std::bind_front(&Router::note_reply, this));
  if (route != nullptr) exchange->set_error_form(route->error_form);
  add_cors_headers(options_.cors, *exchange);
  return exchange;
}

/// Every reply passes here once, whichever layer decided on it.
void Router::note_reply(Exchange& exchange, int status, const RequestError* error) {
  const HttpRequest& request = exchange.request();
  const Route* route = find_route(request);
  const bool is_known = route != nullptr;
  ReplyCounter::Kind kind{method_label(request.method), status,
                          is_known ? route->pattern : no_handler};
  const bool is_generation = is_known && route->generates && allows(*route, request.method);
  if (error != nullptr && is_generation && !exchange.is_submitted()) {
    kind.rejection = error->reason();
    counter_.count(kind,
                   {exchange.id(), error->field(), tenant_of(request).value_or(Tenant{}).name});
  } else {
    counter_.count(kind, {});
  }

  // A probe's 503 is its answer, and the log has the cause already.
  const bool is_probe = is_known && route->access == Access::open && status == 503;
  const bool is_logged = error != nullptr && !is_probe;
  if (is_logged) refusal_log_.write(exchange.id(), kind.method, kind.handler, status, *error);
  // An id from the body may hold any text, so it is never sent as a header.
  const bool is_id_in_body =
      request.header("x-request-id").empty() && !exchange.client_id().empty();
  if (options_.request_id_headers || (is_logged && exchange.client_id().empty()))
    exchange.add_header("X-Request-Id", is_id_in_body ? random_request_id() : exchange.id());

  Engine* engine = engine_;
  if (engine == nullptr) return;
  const std::string_view format = request.header("endpoint-load-metrics-format");
  if (auto load = load_header(format, ServerPort(*engine).gauges()))
    exchange.add_header("endpoint-load-metrics", std::move(*load));
}

std::optional<Tenant> Router::tenant_of(const HttpRequest& request) const {
  return options_.tenants->find(request);
}

/// A browser lets any page post plain text without a preflight. With no key, nothing else stops it.
bool Router::is_from_unwelcome_page(const HttpRequest& request) const {
  return !options_.tenants->has_keys() && is_foreign_page(options_.cors, request.header("origin"));
}

}  // namespace troupe
