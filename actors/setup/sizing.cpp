#include "actors/setup/sizing.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "actors/setup/pooling_setup.hpp"
#include "core/error.hpp"

namespace troupe {

int requested_length(const EngineOptions& options, const ModelConfig& config) {
  const int length = options.max_model_len.value_or(config.default_positions());
  if (!options.max_model_len && !config.pooler && length < config.max_positions) {
    spdlog::info(
        "the context is {} tokens; --max-model-len allows up to {}, with the long "
        "context's rope for every request",
        length, config.max_positions);
  }
  if (length > config.max_positions) {
    throw SetupError(fmt::format("--max-model-len {} is more than the model's context of {} tokens",
                                 length, config.max_positions));
  }
  if (options.long_prefill_token_threshold > length) {
    throw SetupError(fmt::format(
        "--long-prefill-token-threshold must be at most the context of {} tokens, got {}", length,
        options.long_prefill_token_threshold));
  }
  return length;
}

int fitted_length(const EngineOptions& options, int requested, int num_blocks,
                  const CacheLayout& layout) {
  const int capacity = layout.longest_sequence(num_blocks, requested);
  if (capacity == requested) return requested;
  if (capacity == 0) {
    throw SetupError(fmt::format(
        "the KV cache has {} blocks, but one sequence needs {} for its recurrent state and {} for "
        "each {} tokens; raise {}",
        num_blocks, layout.shape().state_width, layout.shape().row_width, options.block_size,
        options.num_gpu_blocks_override ? "--num-gpu-blocks-override" : "--kv-cache-memory-bytes"));
  }
  const std::string shortfall =
      fmt::format("the KV cache holds {} tokens, less than a context of {}", capacity, requested);
  if (options.max_model_len) {
    throw SetupError(
        shortfall +
        "; lower --max-model-len, or raise --kv-cache-memory-bytes or --num-gpu-blocks-override");
  }
  spdlog::warn("{}, so requests are limited to {} tokens; --kv-cache-memory-bytes makes it larger",
               shortfall, capacity);
  return capacity;
}

RunnerOptions size_runners(const EngineOptions& options, const ModelConfig& config,
                           const Devices& devices, int length, int num_tokens) {
  const int budget = token_budget(options, config, length, devices.default_token_budget);
  return {.block_size = options.block_size,
          .max_rows = budget,
          // Every running choice must be able to decode in every step.
          .max_slots = std::min(
              options.max_num_seqs > 0 ? options.max_num_seqs : devices.default_max_seqs, budget),
          .max_positions = length,
          .num_tokens = num_tokens,
          .num_blocks = options.num_gpu_blocks_override,
          .kv_bytes = options.kv_cache_memory_bytes};
}

}  // namespace troupe
