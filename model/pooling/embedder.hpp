// The read-out of an embedding model, from the files of sentence-transformers where it has them.
#pragma once

#include <optional>
#include <vector>

#include "model/checkpoint/json_fields.hpp"
#include "model/checkpoint/model_folder.hpp"
#include "model/checkpoint/sentence_modules.hpp"
#include "model/config.hpp"

namespace troupe {

using SentenceModules = std::vector<SentenceModule>;

bool has_pooling_module(const SentenceModules& modules);

/// All but its tasks. `fields` is config.json. A `summary` stands for that of the Pooling module.
PoolerSpec read_embedder(const ModelConfig& config, const JsonFields& fields,
                         const ModelFolder& folder, const SentenceModules& modules,
                         std::optional<Summary> summary);

/// The length that sentence-transformers cuts a text to, if its files give one.
std::optional<int> read_sentence_length(const ModelFolder& folder);

/// A file that is absent has no fields.
JsonFields read_optional_fields(const ModelFolder& folder, std::string_view name);

}  // namespace troupe
