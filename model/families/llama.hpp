// Llama, whose names for its tensors most other families start from.
#pragma once

#include "model/config.hpp"

namespace troupe {

inline constexpr WeightNames llama_names{
    .roots = {{{"model."}, {""}}},
    .token_embedding = "embed_tokens",
    .final_norm = "norm",
    .layers = "layers",
    .attention_norm = "input_layernorm",
    .query = "self_attn.q_proj",
    .key = "self_attn.k_proj",
    .value = "self_attn.v_proj",
    .attention_out = "self_attn.o_proj",
    .mlp_norm = "post_attention_layernorm",
    .gate = "mlp.gate_proj",
    .up = "mlp.up_proj",
    .down = "mlp.down_proj",
};

}  // namespace troupe
