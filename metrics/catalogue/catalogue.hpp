// The one table of every metric: its name, type, labels, buckets and definition.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "metrics/catalogue/buckets.hpp"
#include "metrics/snapshot.hpp"

namespace troupe {

/// In the order of the catalogue's rows.
enum class Metric : std::uint8_t {
  // vllm_counts_rows.cpp
  running,
  waiting,
  waiting_by_vllm_reason,
  preempted,
  kv_usage,
  sleep_state,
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
  cached_tokens_by_source,
  external_prefix_queries,
  external_prefix_hits,
  media_cache_queries,
  media_cache_hits,
  admission_rejections,
  estimated_flops,
  estimated_read_bytes,
  estimated_write_bytes,
  tool_parses,
  legacy_prompt_throughput,
  legacy_generation_throughput,

  // vllm_histograms_rows.cpp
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
  block_lifetime,
  block_idle_time,
  block_reuse_gap,

  // feature_rows.cpp
  draft_steps,
  draft_tokens,
  accepted_tokens,
  accepted_tokens_by_position,
  adapters_in_use,
  fast_paths,

  // engine_rows.cpp
  requests_in_flight,
  waiting_by_reason,
  oldest_waiting,
  kv_blocks,
  build_info,
  requests,
  request_errors,
  requests_rejected,
  requests_within_slo,
  requests_missed_slo,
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

  // account_rows.cpp
  choice_time,
  work_tokens,
  kv_block_time,
  tenant_requests,
  tenant_rejections,
  tenant_prompt_tokens,
  tenant_output_tokens,
  tenant_device_time,
  tenant_kv_block_time,

  // server_rows.cpp
  http_requests,
  http_duration,
  http_duration_fine,
  http_request_size,
  http_response_size,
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

/// What must be on for a metric to be exported.
enum class Needs : std::uint8_t { nothing, kv_cache_metrics, speculation, lora, fast_paths };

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
  /// A second name, which vLLM has dropped and dashboards still read.
  std::string_view legacy_alias;
  bool is_legacy = false;
  Needs needs = Needs::nothing;
};

std::span<const MetricSpec> catalogue();

}  // namespace troupe
