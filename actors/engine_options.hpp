// How to set an engine up. `troupe serve --help` describes each setting, under nearly the same
// name.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/request_limits.hpp"
#include "core/time.hpp"

namespace troupe {

struct EngineOptions {
  std::string model;              ///< A folder, or a name on the Hugging Face hub.
  std::string served_model_name;  ///< Empty takes `model`.
  std::string revision = "main";
  std::string download_dir;
  std::string tokenizer;      ///< Empty takes the model's.
  std::string chat_template;  ///< A file, or the template itself. Empty takes the tokenizer's.
  std::string generation_config = "auto";  ///< auto, vllm, or a folder.
  std::string load_format = "auto";        ///< auto, safetensors or dummy.
  std::string dtype = "auto";              ///< auto, float32, float16 or bfloat16.
  std::string kv_cache_dtype = "auto";     ///< The same, or fp8.
  std::string quantization;                ///< Empty, int8, int4, or the checkpoint's own method.
  std::string device = "auto";             ///< auto, cpu or cuda.
  int threads = 0;                         ///< 0 takes the cores that the process may use.
  std::optional<std::uint64_t> seed;       ///< For requests without one. Unset is random.

  double gpu_memory_utilization = 0.9;
  bool enforce_eager = false;
  int tensor_parallel_size = 1;
  int data_parallel_size = 1;

  std::optional<int> max_model_len;
  int max_num_seqs = 0;                       ///< 0 takes the device's default.
  std::optional<int> max_num_batched_tokens;  ///< Unset takes the device's default.
  int max_num_queued_reqs = 16384;
  std::int64_t max_num_queued_tokens = 64'000'000;
  std::optional<Duration> max_queue_time;
  int block_size = 16;
  std::optional<int> num_gpu_blocks_override;
  std::optional<std::int64_t> kv_cache_memory_bytes;
  bool enable_prefix_caching = true;
  std::string admission_policy = "forecast";  ///< forecast or optimistic.
  std::string scheduling_policy = "fair";     ///< fair, fcfs or priority.
  Duration step_timeout = std::chrono::minutes(5);
  RequestLimits limits;

  bool legacy_metrics = true;
  std::optional<Duration> slo_ttft;
  std::optional<Duration> slo_tpot;
  std::vector<std::string> stat_loggers;  ///< Each is jsonl:PATH or exec:COMMAND.
  std::string otlp_traces_endpoint;       ///< Empty sends no traces.
  bool disable_log_stats = false;

  /// Called once if the engine fails; it cannot serve again. The call comes on one of the engine's
  /// threads, or in `shutdown` or the destructor if an actor fails to stop. It may call `shutdown`.
  std::function<void(const std::string& cause)> on_failure;

  int long_prefill_token_threshold = 0;  ///< 0 is no limit.
  /// It always sizes the grammars' caches, but only `troupe` itself can count a job's allocations.
  std::int64_t max_working_bytes = 1 << 30;

  std::string custom_histogram_buckets;  ///< Empty, or a JSON object of lists of bounds.
  bool kv_cache_metrics = false;
  double kv_cache_metrics_sample = 0.01;
  bool enable_mfu_metrics = false;
  /// Whatever else shapes a chat's prompt or grammar. It only goes into the fingerprint.
  std::string chat_settings;

  bool enable_lora = false;
  std::vector<std::string> lora_modules;  ///< Each is NAME=PATH, or JSON with `name` and `path`.
  int max_loras = 8;                      ///< Adapters in one step.
  /// Unset is 512 on the CPU. On a GPU it is the greatest in `lora_modules`, and at least 16.
  std::optional<int> max_lora_rank;
  std::vector<std::string> lora_target_modules;  ///< Ends of names, such as q_proj. Empty is all.

  std::string runner = "auto";   ///< auto, generate or pooling.
  std::string convert = "auto";  ///< auto, none, embed or classify.
  std::string logprobs_mode = "raw_logprobs";
  bool speculation = true;          ///< False turns all drafting off.
  bool keeps_draft_checks = false;  ///< Records list each step that checked drafts.
  bool simple_kernels = false;
  std::string hf_token;  ///< Empty takes the environment's.

  // Each of these is empty, or a JSON object with vLLM's keys.
  std::string pooler_config;
  std::string speculative_config;
  std::string hf_overrides;
  std::string override_generation_config;
  std::string kv_events_config;
};

}  // namespace troupe
