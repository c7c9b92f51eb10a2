// Loads other weights for an engine that runs.
#pragma once

#include <optional>
#include <string>

#include "actors/setup/runners.hpp"
#include "actors/weight_source.hpp"

namespace troupe {

/// What the start settled, and a reload keeps.
struct ServedModel {
  EngineOptions options;  ///< Its `model` is the checkpoint's path.
  ModelConfig config;
  RunnerOptions sizes;  ///< With room for the scheduler's blocks.
  std::optional<DType> weight_dtype;
  bool is_on_cpu = true;
  std::string digests;  ///< Of all that is in the fingerprint but the weights and a pooler.
};

WeightSource make_weight_source(ServedModel served, DeviceSource devices);

}  // namespace troupe
