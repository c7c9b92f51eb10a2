// The routes that probes and load balancers ask.
#include <boost/json/value.hpp>

#include "actors/server_port.hpp"
#include "api/routes/routes.hpp"

namespace troupe::route {
namespace {

void live(const Call& call) {
  if (call.engine_if_loaded != nullptr && call.engine().state() == EngineState::failed) {
    return call.exchange->send_error(503,
                                     "the engine has failed; the server's log gives the cause");
  }
  call.exchange->send(200, "", "");
}

void health(const Call& call) {
  if (call.engine().state() == EngineState::shutting_down)
    return call.exchange->send_error(503, "the server is shutting down");
  live(call);
}

void version(const Call& call) {
  call.exchange->send_json(boost::json::object{{"version", troupe::version()}});
}

void load(const Call& call) {
  const int num_requests = ServerPort(call.engine()).gauges().requests_in_flight;
  call.exchange->send_json(boost::json::object{{"server_load", num_requests}});
}

}  // namespace

Routes status_routes() {
  return {
      {"GET", "/load", Access::api_key, load},    {"GET", "/health", Access::open, health},
      {"GET", "/ping", Access::open, health},     {"GET", "/live", Access::open, live},
      {"GET", "/version", Access::open, version},
  };
}

}  // namespace troupe::route
