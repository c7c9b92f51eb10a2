// Chooses the hardware that the options ask for, and makes a device for every rank of every
// replica.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/engine_options.hpp"
#include "model/config.hpp"
#include "model/device/device.hpp"

namespace troupe {

struct Devices {
  std::vector<std::vector<std::unique_ptr<Device>>> replicas;  ///< Each in rank order.
  std::optional<DType> weight_dtype;                           ///< Unset keeps the checkpoint's.
  std::string kv_cache_dtype;
  int steps_in_flight = 1;
  int default_token_budget = 0;
  std::optional<std::int64_t> weight_room_bytes;  ///< For each replica, if it is known.
  int default_max_seqs = 256;
  /// Each fast path that has been met, and whether it serves on every GPU. Loading fills it in.
  std::shared_ptr<std::map<std::string, bool>> fast_paths =
      std::make_shared<std::map<std::string, bool>>();
};

/// Throws a SetupError that says what to change.
Devices make_devices(const EngineOptions& options, const ModelConfig& config);

/// Throws a SetupError if a replica is known to have less.
void require_room_for_weights(const Devices& devices, std::int64_t needed_bytes);

}  // namespace troupe
