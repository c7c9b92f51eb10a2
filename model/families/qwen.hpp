// What Qwen's mixtures and its hybrids have in common.
#pragma once

#include "model/checkpoint/json_fields.hpp"
#include "model/layer_specs.hpp"

namespace troupe {

/// With no shared expert.
ExpertsSpec read_qwen_experts(const JsonFields& fields);
/// Whether the config gives this layer a dense MLP in place of experts.
bool is_dense_qwen_layer(const JsonFields& fields, int layer);

}  // namespace troupe
