// Turns the options for metrics and stat loggers into what the metrics actor is made from.
#pragma once

#include "actors/engine_options.hpp"
#include "metrics/stats_hub.hpp"

namespace troupe {

/// Throws SetupError.
StatsOptions make_stats_options(const EngineOptions& options);

}  // namespace troupe
