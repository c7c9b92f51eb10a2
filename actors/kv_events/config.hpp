// The settings of `--kv-events-config`, under vLLM's names.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe {

struct KvEventsConfig {
  std::string endpoint = "tcp://*:5557";
  std::optional<std::string> replay_endpoint;
  int buffer_steps = 10'000;     ///< Batches kept for replay.
  int hwm = 100'000;             ///< Batches that may wait for one subscriber.
  int max_queue_size = 100'000;  ///< Batches that may wait to be published.
  std::string topic;
};

/// Nothing if the text is empty, or leaves events off. Throws SetupError.
std::optional<KvEventsConfig> parse_kv_events_config(std::string_view json);

/// A replica adds its number to each port, or `_dpN` to a name. Throws SetupError.
KvEventsConfig config_of_replica(KvEventsConfig config, int replica);

}  // namespace troupe
