// Settles the context and the size of a step.
#pragma once

#include "actors/engine_options.hpp"
#include "actors/setup/devices.hpp"
#include "core/kv/cache_layout.hpp"
#include "model/config.hpp"
#include "model/runner/model_runner.hpp"

namespace troupe {

// All of these throw SetupError.

/// The context that the options ask for.
int requested_length(const EngineOptions& options, const ModelConfig& config);

/// The context that is served: every sequence of this length fits the KV cache alone.
int fitted_length(const EngineOptions& options, int requested, int num_blocks,
                  const CacheLayout& layout);

/// For every rank but for its `shard`. `num_tokens` is the tokenizer's size.
RunnerOptions size_runners(const EngineOptions& options, const ModelConfig& config,
                           const Devices& devices, int length, int num_tokens);

}  // namespace troupe
