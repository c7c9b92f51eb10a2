// Decides whether a checkpoint generates, embeds or classifies, and how.
#pragma once

#include <string_view>

#include "model/checkpoint/model_folder.hpp"
#include "model/config.hpp"
#include "model/pooling/pooler_flags.hpp"

namespace troupe {

/// `parse_model_config`, with the pooler that the files and the flags call for, if any. It reads
/// no weights. Throws SetupError.
ModelConfig read_served_config(const ModelFolder& folder, std::string_view config_json,
                               const PoolerFlags& flags);

/// Whether its answers need all of a prompt's rows in one step.
bool reads_prompts_whole(const ModelConfig& config);

}  // namespace troupe
