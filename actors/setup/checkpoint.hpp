// Finds the checkpoint that the options name, and reads what it says of itself.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "actors/engine_options.hpp"
#include "model/checkpoint/weights.hpp"
#include "model/config.hpp"
#include "model/quantized/quantization.hpp"

namespace troupe {

struct Checkpoint {
  ModelFolder folder;
  std::string config_json;  ///< With `--hf-overrides` applied.
  ModelConfig config;
  Quantization quantization;
};

// All of these throw SetupError.

/// Downloads the model if need be; without `with_weights`, only its small files.
ModelFolder locate_checkpoint(const EngineOptions& options, bool with_weights);
Checkpoint read_checkpoint(const EngineOptions& options, const ModelFolder& folder);
/// Without `dtype`, matrices keep the checkpoint's type.
std::unique_ptr<Weights> open_weights(const EngineOptions& options, const Checkpoint& checkpoint,
                                      std::optional<DType> dtype);

}  // namespace troupe
