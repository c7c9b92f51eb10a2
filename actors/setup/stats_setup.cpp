#include "actors/setup/stats_setup.hpp"

#include "metrics/loggers/built_in.hpp"

namespace troupe {

StatsOptions make_stats_options(const EngineOptions& options) {
  StatsOptions stats{.legacy_metrics = options.legacy_metrics};
  if (!options.disable_log_stats) stats.loggers->add(make_console_logger());
  if (!options.otlp_traces_endpoint.empty())
    stats.loggers->add(make_trace_logger(options.otlp_traces_endpoint));
  for (const std::string& spec : options.stat_loggers)
    stats.loggers->add(make_json_lines_logger(spec));
  return stats;
}

}  // namespace troupe
