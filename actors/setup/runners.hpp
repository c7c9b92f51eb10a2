// Puts a checkpoint's weights on the devices.
#pragma once

#include <functional>
#include <stop_token>
#include <vector>

#include "actors/engine_parts.hpp"
#include "actors/setup/checkpoint.hpp"
#include "actors/setup/devices.hpp"

namespace troupe {

/// `make_devices`, or a benchmark's stand-in for it.
using DeviceSource = std::function<Devices(const EngineOptions&, const ModelConfig&)>;

/// Tells `source` too whether the devices must be able to run quantized matrices.
Devices open_devices(const EngineOptions& options, const Checkpoint& checkpoint,
                     const DeviceSource& source);

/// Takes the devices. Throws SetupError, as it does soon after a stop is requested.
std::vector<Ranks> load_replicas(Devices& devices, const ModelConfig& config,
                                 const Weights& weights, RunnerOptions options,
                                 const std::stop_token& stop = {});

/// A block's id names it on every rank, and any replica must be able to take any request.
int fewest_blocks(const std::vector<Ranks>& replicas);

}  // namespace troupe
