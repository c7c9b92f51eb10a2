#include "actors/setup/stats_setup.hpp"

#include "metrics/loggers/built_in.hpp"

namespace troupe {

StatsOptions make_stats_options(const EngineOptions& options) {
  StatsOptions stats{.legacy_metrics = options.legacy_metrics,
                     .registry = {parse_custom_buckets(options.custom_histogram_buckets),
                                  options.kv_cache_metrics}};
  if (!options.disable_log_stats) stats.loggers->add(make_console_logger());
  if (!options.otlp_traces_endpoint.empty()) {
    LoggerSetup tracer = make_trace_logger(options.otlp_traces_endpoint);
    stats.trace_sampler = tracer.sampler;
    stats.loggers->add(std::move(tracer));
  }
  for (const std::string& spec : options.stat_loggers)
    stats.loggers->add(make_json_lines_logger(spec));
  return stats;
}

}  // namespace troupe
