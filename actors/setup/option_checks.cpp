#include "actors/setup/option_checks.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/setup/speculation.hpp"
#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/device/dtype_names.hpp"
#include "model/quantized/quantization.hpp"

namespace troupe {
namespace {

constexpr int max_workers = 256;
constexpr int max_block_size = 1024;
constexpr int block_size_unit = 16;  ///< The CPU keeps KV in strips of this many positions.
constexpr int min_nesting = 4;
constexpr int max_nesting = 256;  ///< The parsers recurse, so their stacks set this.

void require_one_of(std::string_view flag, const std::string& value,
                    const std::vector<std::string_view>& supported) {
  if (std::ranges::count(supported, value) > 0) return;
  throw SetupError(fmt::format("{} {} is not supported; use one of: {}", flag, quote(value),
                               fmt::join(supported, ", ")));
}

void check_dtype(const std::string& value) {
  if (parse_dtype(value)) return;
  require_one_of("--dtype", value,
                 {"auto", name_of(DType::f32), name_of(DType::f16), name_of(DType::bf16)});
}

void check_kv_dtype(const std::string& value) {
  if (parse_kv_dtype(value)) return;
  require_one_of("--kv-cache-dtype", value,
                 {"auto", name_of(DType::f32), name_of(DType::f16), name_of(DType::bf16),
                  name_of(DType::fp8)});
}

/// Whether a method fits the checkpoint is checked once that is found.
void check_quantization(const std::string& value) {
  if (value.empty() || names_quantization_method(value)) return;
  std::vector<std::string_view> supported = quantization_method_names();
  supported.insert(supported.end(), {"gguf", "int8", "int4"});
  require_one_of("--quantization", value, supported);
}

void require_at_least(std::int64_t least, std::string_view flag,
                      std::optional<std::int64_t> value) {
  if (value && *value < least)
    throw SetupError(fmt::format("{} must be at least {}, got {}", flag, least, *value));
}

void require_at_most(std::int64_t most, std::string_view flag, std::int64_t value) {
  if (value > most)
    throw SetupError(fmt::format("{} must be at most {}, got {}", flag, most, value));
}

void check_limits(const RequestLimits& limits) {
  require_at_least(1, "--max-choices", limits.max_choices);
  require_at_least(0, "--max-stop-strings", limits.max_stop_strings);
  require_at_least(0, "--max-stop-string-bytes", limits.max_stop_string_bytes);
  require_at_least(0, "--max-stop-token-ids", limits.max_stop_token_ids);
  require_at_least(0, "--max-logit-biases", limits.max_logit_biases);
  require_at_least(-1, "--max-logprobs", limits.max_logprobs);
  require_at_least(0, "--max-prompt-logprobs", limits.max_prompt_logprobs);
  require_at_least(min_nesting, "--max-nesting", limits.max_nesting);
  require_at_most(max_nesting, "--max-nesting", limits.max_nesting);
}

}  // namespace

void check_options(const EngineOptions& options) {
  require_one_of("--device", options.device, {"auto", "cpu", "cuda"});
  require_one_of("--load-format", options.load_format, {"auto", "safetensors", "gguf", "dummy"});
  check_dtype(options.dtype);
  check_kv_dtype(options.kv_cache_dtype);
  require_one_of("--admission-policy", options.admission_policy, {"forecast", "optimistic"});
  require_one_of("--scheduling-policy", options.scheduling_policy, {"fair", "fcfs", "priority"});
  require_one_of("--logprobs-mode", options.logprobs_mode,
                 {"raw_logprobs", "raw_logits", "processed_logprobs", "processed_logits"});
  check_quantization(options.quantization);
  require_at_least(1, "--tensor-parallel-size", options.tensor_parallel_size);
  require_at_least(1, "--data-parallel-size", options.data_parallel_size);
  require_at_least(1, "--max-model-len", options.max_model_len);
  require_at_least(0, "--max-num-seqs", options.max_num_seqs);
  require_at_least(1, "--max-num-batched-tokens", options.max_num_batched_tokens);
  require_at_least(0, "--long-prefill-token-threshold", options.long_prefill_token_threshold);
  require_at_least(1, "--max-num-queued-reqs", options.max_num_queued_reqs);
  require_at_least(1, "--max-num-queued-tokens", options.max_num_queued_tokens);
  require_at_least(1, "--block-size", options.block_size);
  require_at_least(1, "--num-gpu-blocks-override", options.num_gpu_blocks_override);
  require_at_least(1, "--kv-cache-memory-bytes", options.kv_cache_memory_bytes);
  require_at_most(max_workers, "--tensor-parallel-size times --data-parallel-size",
                  std::int64_t{options.tensor_parallel_size} * options.data_parallel_size);
  require_at_most(max_block_size, "--block-size", options.block_size);
  if (options.block_size % block_size_unit != 0) {
    throw SetupError(fmt::format("--block-size must be a multiple of {}, got {}", block_size_unit,
                                 options.block_size));
  }
  check_limits(options.limits);
  check_speculation(options);
  if (!(options.kv_cache_metrics_sample > 0 && options.kv_cache_metrics_sample <= 1)) {
    throw SetupError(fmt::format("--kv-cache-metrics-sample must be above 0 and at most 1, got {}",
                                 options.kv_cache_metrics_sample));
  }
  if (options.step_timeout <= Duration::zero()) throw SetupError("--step-timeout must be above 0");
  if (options.max_queue_time && *options.max_queue_time <= Duration::zero())
    throw SetupError("--max-queue-time must be above 0; leave it out for no limit");
}

}  // namespace troupe
