// What an engine needs to serve a model that gives embeddings or class scores.
#pragma once

#include <string>

#include "actors/engine_options.hpp"
#include "actors/engine_parts.hpp"
#include "actors/setup/fingerprint.hpp"
#include "model/checkpoint/model_folder.hpp"
#include "model/config.hpp"

namespace troupe {

/// The config, with the pooler that the files and the options call for. It reads no weights.
ModelConfig read_model_config(const EngineOptions& options, const ModelFolder& folder,
                              const std::string& config_json);

/// The most rows in a step. Throws a SetupError if a prompt of `length` must fit and cannot.
int token_budget(const EngineOptions& options, const ModelConfig& config, int length,
                 int device_default);

/// Completes parts whose model is loaded. It does nothing for a model that generates.
void add_pooling(const ModelConfig& config, EngineParts& parts, Fingerprint& fingerprint);

}  // namespace troupe
