// The loaded model and the settings that the actors are made from.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "actors/kv_events/outlet.hpp"
#include "actors/weight_source.hpp"
#include "core/intake/queue_policy.hpp"
#include "core/intake/validation.hpp"
#include "core/scheduler_config.hpp"
#include "metrics/stat_logger.hpp"
#include "metrics/stats_hub.hpp"
#include "model/runner/model_runner.hpp"
#include "text/prompt_encoder.hpp"

namespace troupe {

/// A limit is added to the clock, which one such as Duration::max() would overflow.
inline Duration bounded(Duration limit) {
  return std::min<Duration>(limit, std::chrono::years(100));
}

class AdapterRegistry;

struct EngineParts {
  std::shared_ptr<const PromptEncoder> encoder;
  std::vector<Ranks> replicas;
  RequestPolicy policy;
  SchedulerConfig scheduler;
  EngineInfo info;
  StatsOptions stats;
  QueueOptions queue;
  Duration step_timeout{};
  std::uint64_t seed = 0;                     ///< Gives a seed to each request that has none.
  std::int64_t max_working_bytes = 1 << 30;   ///< Of each preparer.
  std::shared_ptr<AdapterRegistry> adapters;  ///< Null without `enable_lora`.
  int max_lora_rank = 0;
  WeightSource weight_source;
  std::vector<KvOutlet> kv_outlets;  ///< By replica, or none.
};

}  // namespace troupe
