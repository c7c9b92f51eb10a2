// Works out from a model's shape what its rows ask of one rank.
#pragma once

#include <cstdint>
#include <optional>

#include "actors/setup/devices.hpp"
#include "metrics/accounting/model_work.hpp"
#include "model/config.hpp"

namespace troupe {

struct WorkSizes {
  int num_ranks = 1;
  double weight_bytes = 2;  ///< Of one weight, as the device keeps it.
  double kv_bytes = 2;      ///< Of one element.
  double activation_bytes = 2;
};

/// `all_weight_bytes` is what a replica keeps, or 0 if the weights are made up.
WorkSizes work_sizes(const EngineOptions& options, const ModelConfig& config,
                     const Devices& devices, std::int64_t all_weight_bytes);

/// It counts products with matrices, attention and scans, and leaves out norms and the like.
ModelWork estimate_work(const ModelConfig& config, const WorkSizes& sizes);

/// The first layer's that has one.
std::optional<int> sliding_window_of(const ModelConfig& config);

}  // namespace troupe
