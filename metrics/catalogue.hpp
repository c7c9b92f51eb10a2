// The one table of every metric: its name, type, labels, buckets and definition.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "metrics/snapshot.hpp"

namespace troupe {

/// In the order of the catalogue's rows.
enum class Metric : std::uint8_t {
  running,
  waiting,
  preempted,
  kv_usage,
  cache_config,
  prefilled_tokens,
  prefilled_tokens_cached,
  prefilled_tokens_by_source,
  generation_tokens,
  preemptions,
  choices_finished,
  choices_corrupted,
  prefix_queries,
  prefix_hits,
  choice_ttft,
  inter_token_latency,
  choice_tpot,
  choice_e2e,
  choice_queue_time,
  choice_prefill_time,
  choice_decode_time,
  choice_inference_time,
  choice_prompt_tokens,
  choice_generation_tokens,
  choice_max_tokens,
  choice_computed_prompt_tokens,
  prompt_n,
  prompt_longest_output,
  choice_preemptions,
  step_tokens,
  legacy_prompt_throughput,
  legacy_generation_throughput,
  requests_in_flight,
  waiting_by_reason,
  kv_blocks,
  build_info,
  requests,
  request_errors,
  requests_rejected,
  requests_within_slo,
  prompt_tokens,
  shared_prompt_tokens,
  computed_tokens,
  discarded_tokens,
  worker_busy,
  logger_dropped,
  request_ttft,
  request_e2e,
  request_queue_time,
  request_straggler_time,
  request_output_tokens,
  preemption_stall,
  step_time,
  http_requests,
  process_cpu,
  process_resident_memory,
  process_virtual_memory,
  process_open_fds,
  process_max_fds,
  process_start_time,
};

/// The labels that come before a metric's own.
enum class Scope : std::uint8_t {
  engine,   ///< `model_name` and `engine`
  model,    ///< `model_name`
  process,  ///< None
};

enum class Buckets : std::uint8_t {
  none,
  first_token,
  token_gap,
  latency,
  tokens,
  request_tokens,
  samples,
  preemptions,
  step_tokens,
  fine_seconds,
};

struct MetricSpec {
  Metric id;
  MetricType type;
  std::string_view name;
  std::string_view help;
  Buckets buckets = Buckets::none;
  std::vector<std::string_view> labels;
  /// The values of a lone label, where all are known: their series exist from the start.
  std::vector<std::string_view> label_values;
  Scope scope = Scope::engine;
  std::string_view
      legacy_alias;  ///< A second name, which vLLM has dropped and dashboards still read.
  bool is_legacy = false;
};

std::span<const MetricSpec> catalogue();

/// The finite upper bounds, ascending.
std::vector<double> bucket_bounds(Buckets buckets, int max_model_len);

}  // namespace troupe
