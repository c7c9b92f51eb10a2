// The flags for what is measured, and where it goes.
#include "tools/cli/serve_sections.hpp"

namespace troupe {

void add_metrics_flags(Section section, ServeOptions& options) {
  EngineOptions& engine = options.engine;
  section.flag("--enable-per-request-metrics", options.api.per_request_metrics,
               "Put a metrics object in each reply.");
  section.flag("--enable-prompt-tokens-details", options.api.prompt_tokens_details,
               "Tell clients how many of their prompt's tokens were cached.");
  section.one_of(
      "--per-request-spec-decode-metrics", engine.keeps_draft_checks,
      {{"none", false}, {"summary", false}, {"detailed", true}},
      "detailed lists each step's drafts in a reply's metrics. The summary is always there.");
  section.flag("--legacy-metrics", engine.legacy_metrics,
               "Also export the names that vLLM has dropped.");
  section.object("--custom-histogram-buckets", engine.custom_histogram_buckets,
                 R"(Other bounds for vLLM's histograms, such as {"request_latency": [1, 5, 30]}.)");
  section.flag("--kv-cache-metrics", engine.kv_cache_metrics,
               "Export how long KV blocks stay cached, and how soon they are used again.");
  section.value("--kv-cache-metrics-sample", engine.kv_cache_metrics_sample,
                "The share of the blocks that those metrics follow.");
  section.flag("--enable-mfu-metrics", engine.enable_mfu_metrics,
               "Estimate the arithmetic and the memory traffic of each step.");
  section.time<std::chrono::milliseconds>("--slo-ttft-ms", engine.slo_ttft,
                                          "The objective for arrival to first token.");
  section.time<std::chrono::milliseconds>("--slo-tpot-ms", engine.slo_tpot,
                                          "The objective for the mean time between tokens.");
  section
      .value("--stat-logger", engine.stat_loggers,
             "jsonl:PATH appends each step and request to a file as a line of JSON; exec:COMMAND "
             "pipes the lines to a command. May be repeated.")
      ->default_str("")
      ->allow_extra_args(false);
  section.value("--otlp-traces-endpoint", engine.otlp_traces_endpoint,
                "An OpenTelemetry collector's HTTP address, to get a trace of each request.");
  section.flag("--disable-log-stats", engine.disable_log_stats, "Log no summary line every 10 s.");
}

}  // namespace troupe
