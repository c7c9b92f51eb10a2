// The loaded model and the settings that the actors are made from.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/queue_policy.hpp"
#include "core/scheduler_config.hpp"
#include "core/validation.hpp"
#include "metrics/stat_logger.hpp"
#include "metrics/stats_hub.hpp"
#include "model/model_runner.hpp"
#include "text/prompt_encoder.hpp"

namespace troupe {

/// The runners of one replica, in rank order.
using Ranks = std::vector<std::shared_ptr<ModelRunner>>;

struct EngineParts {
  std::shared_ptr<const PromptEncoder> encoder;
  std::vector<Ranks> replicas;
  RequestPolicy policy;
  SchedulerConfig scheduler;
  EngineInfo info;
  StatsOptions stats;
  QueueOptions queue;
  Duration step_timeout{};
  std::uint64_t seed = 0;  ///< Gives a seed to each request that has none.
};

}  // namespace troupe
