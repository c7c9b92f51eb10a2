#include "actors/option_checks.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/json.hpp"

namespace troupe {
namespace {

constexpr int max_workers = 256;
constexpr int max_block_size = 1024;

void require_one_of(std::string_view flag, const std::string& value,
                    std::initializer_list<std::string_view> supported) {
  if (std::ranges::count(supported, value) > 0) return;
  throw SetupError(fmt::format("{} {} is not supported; use one of: {}", flag, quote(value),
                               fmt::join(supported, ", ")));
}

void require_positive(std::string_view flag, std::optional<std::int64_t> value) {
  if (value && *value < 1)
    throw SetupError(fmt::format("{} must be at least 1, got {}", flag, *value));
}

}  // namespace

void check_options(const EngineOptions& options) {
  require_one_of("--device", options.device, {"auto", "cpu", "cuda"});
  require_one_of("--load-format", options.load_format, {"auto", "safetensors", "dummy"});
  require_one_of("--dtype", options.dtype,
                 {"auto", "float32", "float", "float16", "half", "bfloat16"});
  require_one_of("--kv-cache-dtype", options.kv_cache_dtype,
                 {"auto", "float32", "float16", "bfloat16"});
  require_one_of("--admission-policy", options.admission_policy, {"forecast", "optimistic"});
  require_one_of("--scheduling-policy", options.scheduling_policy, {"fcfs", "priority"});
  if (!options.quantization.empty())
    require_one_of("--quantization", options.quantization, {"int8"});
  require_positive("--tensor-parallel-size", options.tensor_parallel_size);
  require_positive("--data-parallel-size", options.data_parallel_size);
  require_positive("--max-model-len", options.max_model_len);
  require_positive("--max-num-seqs", options.max_num_seqs);
  require_positive("--max-num-batched-tokens", options.max_num_batched_tokens);
  require_positive("--max-num-queued-reqs", options.max_num_queued_reqs);
  require_positive("--max-num-queued-tokens", options.max_num_queued_tokens);
  require_positive("--block-size", options.block_size);
  require_positive("--num-gpu-blocks-override", options.num_gpu_blocks_override);
  require_positive("--kv-cache-memory-bytes", options.kv_cache_memory_bytes);
  require_positive("--max-choices", options.limits.max_choices);
  if (std::int64_t{options.tensor_parallel_size} * options.data_parallel_size > max_workers) {
    throw SetupError(fmt::format(
        "--tensor-parallel-size times --data-parallel-size must be at most {}", max_workers));
  }
  if (options.block_size > max_block_size) {
    throw SetupError(
        fmt::format("--block-size must be at most {}, got {}", max_block_size, options.block_size));
  }
  if (options.step_timeout <= Duration::zero()) throw SetupError("--step-timeout must be above 0");
  if (options.max_queue_time && *options.max_queue_time <= Duration::zero())
    throw SetupError("--max-queue-time must be above 0; leave it out for no limit");
}

}  // namespace troupe
