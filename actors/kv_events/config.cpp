#include "actors/kv_events/config.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/json_file.hpp"
#include "model/checkpoint/json_fields.hpp"

namespace troupe {
namespace {

constexpr std::string_view flag = "--kv-events-config";
constexpr int max_port = 65535;
constexpr int max_count = 1 << 28;

void require_known_keys(std::string_view json) {
  static constexpr std::array<std::string_view, 8> known{
      "enable_kv_cache_events", "publisher", "endpoint",       "replay_endpoint",
      "buffer_steps",           "hwm",       "max_queue_size", "topic"};
  for (const auto& member : parse_json_file(json, flag)) {
    if (std::ranges::count(known, std::string_view(member.key())) > 0) continue;
    throw SetupError(fmt::format("{} has no key {}; its keys are {}", flag, quote(member.key()),
                                 fmt::join(known, ", ")));
  }
}

std::string endpoint_of_replica(const std::string& endpoint, int replica) {
  const bool is_plain = std::ranges::none_of(endpoint, [](unsigned char c) { return c < ' '; });
  if (is_plain && endpoint.starts_with("ipc://"))
    return replica == 0 ? endpoint : fmt::format("{}_dp{}", endpoint, replica);
  const std::size_t start = endpoint.rfind(':') + 1;
  const char* last = endpoint.data() + endpoint.size();
  int port = 0;
  const auto [end, error] = std::from_chars(endpoint.data() + start, last, port);
  if (!is_plain || !endpoint.starts_with("tcp://") || error != std::errc{} || end != last ||
      port < 0 || port > max_port - replica) {
    throw SetupError(
        fmt::format("{}: an endpoint must be ipc://PATH, or tcp://HOST:PORT with a port up to {}, "
                    "got {}",
                    flag, max_port - replica, quote(endpoint)));
  }
  return endpoint.substr(0, start) + std::to_string(port == 0 ? 0 : port + replica);
}

}  // namespace

std::optional<KvEventsConfig> parse_kv_events_config(std::string_view json) {
  if (json.empty()) return std::nullopt;
  require_known_keys(json);
  const JsonFields fields(json, flag);
  const std::string publisher = fields.text("publisher").value_or("zmq");
  if (publisher != "zmq" && publisher != "null")
    fields.refuse("publisher", R"(it must be "zmq" or "null")");
  KvEventsConfig config{.replay_endpoint = fields.text("replay_endpoint"),
                        .topic = fields.text("topic").value_or("")};
  config.endpoint = fields.text("endpoint").value_or(config.endpoint);
  config.buffer_steps = fields.integer("buffer_steps", 0, max_count).value_or(config.buffer_steps);
  config.hwm = fields.integer("hwm", 1, max_count).value_or(config.hwm);
  config.max_queue_size =
      fields.integer("max_queue_size", 1, max_count).value_or(config.max_queue_size);
  config = config_of_replica(std::move(config), 0);
  if (publisher == "null" || !fields.flag("enable_kv_cache_events").value_or(false))
    return std::nullopt;
  return config;
}

KvEventsConfig config_of_replica(KvEventsConfig config, int replica) {
  config.endpoint = endpoint_of_replica(config.endpoint, replica);
  if (config.replay_endpoint)
    config.replay_endpoint = endpoint_of_replica(*config.replay_endpoint, replica);
  return config;
}

}  // namespace troupe
