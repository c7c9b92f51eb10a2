// The read-out of a classifier or a cross-encoder.
#pragma once

#include "model/checkpoint/json_fields.hpp"
#include "model/checkpoint/model_folder.hpp"
#include "model/config.hpp"

namespace troupe {

/// All but its tasks. `fields` is config.json. `has_token_head` is for a checkpoint that was
/// trained to label each token.
PoolerSpec read_classifier(const ModelConfig& config, const JsonFields& fields,
                           const ModelFolder& folder, bool has_token_head);

}  // namespace troupe
