// Reads the settings that mixtures of experts have in common.
#pragma once

#include "model/checkpoint/json_fields.hpp"
#include "model/layer_specs.hpp"

namespace troupe {

/// Experts like `mlp`, of which the top few by softmax are chosen. `transformers` also takes the
/// count as `num_local_experts`.
RoutedSpec read_routed(const JsonFields& fields, const MlpSpec& mlp, const char* count_key,
                       const char* top_key = "num_experts_per_tok");

/// DeepSeek's way: sigmoids, a bias for the choice alone, groups and a scale.
RoutedSpec read_grouped_routed(const JsonFields& fields, const MlpSpec& mlp);

float read_routed_scale(const JsonFields& fields);

}  // namespace troupe
