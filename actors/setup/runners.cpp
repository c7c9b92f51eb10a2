#include "actors/setup/runners.hpp"

#include <algorithm>
#include <limits>

#include <fmt/format.h>

#include "core/error.hpp"
#include "model/checkpoint/mapping_guard.hpp"
#include "model/checkpoint/weight_size.hpp"
#include "model/hub/download_progress.hpp"

namespace troupe {

Devices open_devices(const EngineOptions& options, const Checkpoint& checkpoint,
                     const DeviceSource& source) {
  ModelConfig config = checkpoint.config;
  config.may_be_quantized = !checkpoint.quantization.method.empty() ||
                            checkpoint.folder.packed() != nullptr || options.quantization == "int4";
  return source(options, config);
}

std::vector<Ranks> load_replicas(Devices& devices, const ModelConfig& config,
                                 const Weights& weights, RunnerOptions options,
                                 const std::stop_token& stop) {
  const std::int64_t num_faults = num_mapping_faults();
  std::vector<Ranks> replicas;
  for (auto& group : devices.replicas) {
    Ranks& ranks = replicas.emplace_back();
    for (auto& device : group) {
      options.shard = {static_cast<int>(ranks.size()), static_cast<int>(group.size())};
      CountedWeights counted(weights, config);
      DownloadProgress progress(fmt::format("loading the weights of replica {}, rank {}",
                                            replicas.size() - 1, ranks.size()),
                                0, counted.total_bytes());
      counted.on_progress = [&](std::int64_t bytes) {
        if (stop.stop_requested()) throw SetupError("the engine is shutting down");
        progress.update(bytes);
      };
      ranks.push_back(std::make_shared<ModelRunner>(std::move(device), config, counted, options));
    }
  }
  if (num_mapping_faults() == num_faults) return replicas;
  throw SetupError("a file of weights was cut short, or its disk failed, while it was read");
}

int fewest_blocks(const std::vector<Ranks>& replicas) {
  int fewest = std::numeric_limits<int>::max();
  for (const Ranks& ranks : replicas) {
    for (const auto& runner : ranks) fewest = std::min(fewest, runner->num_blocks());
  }
  return fewest;
}

}  // namespace troupe
