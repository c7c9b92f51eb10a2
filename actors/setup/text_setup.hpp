// Loads what turns a request into tokens and rules: the tokenizer, the template and the defaults.
#pragma once

#include <memory>

#include "actors/engine_options.hpp"
#include "actors/setup/checkpoint.hpp"
#include "actors/setup/fingerprint.hpp"
#include "core/intake/validation.hpp"
#include "text/prompt_encoder.hpp"

namespace troupe {

// Both throw SetupError.

/// Adds the files that it reads to the fingerprint.
std::shared_ptr<const PromptEncoder> load_encoder(const EngineOptions& options,
                                                  const ModelFolder& model,
                                                  Fingerprint& fingerprint);

/// All but `max_model_len`, which depends on the KV cache.
RequestPolicy load_policy(const EngineOptions& options, const Checkpoint& checkpoint,
                          const PromptEncoder& encoder);

}  // namespace troupe
