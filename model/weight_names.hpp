// What each family calls its tensors.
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

inline constexpr WeightNames qwen3_names = [] {
  WeightNames names = llama_names;
  names.query_norm = "self_attn.q_norm";
  names.key_norm = "self_attn.k_norm";
  return names;
}();

inline constexpr WeightNames gemma3_text_names = [] {
  WeightNames names = qwen3_names;
  names.attention_out_norm = "post_attention_layernorm";
  names.mlp_norm = "pre_feedforward_layernorm";
  names.mlp_out_norm = "post_feedforward_layernorm";
  return names;
}();

inline constexpr WeightNames gemma3_names = [] {
  WeightNames names = gemma3_text_names;
  names.roots = {{{"language_model.model.", "language_model.lm_head"}, {"model.language_model."}}};
  return names;
}();

inline constexpr WeightNames phi3_names = [] {
  WeightNames names = llama_names;
  names.query = names.key = names.value = names.gate = names.up = "";
  names.fused_qkv = "self_attn.qkv_proj";
  names.fused_gate_up = "mlp.gate_up_proj";
  return names;
}();

inline constexpr WeightNames gpt2_names{
    .roots = {{{"transformer."}, {""}}},
    .token_embedding = "wte",
    .position_embedding = "wpe",
    .final_norm = "ln_f",
    .layers = "h",
    .attention_norm = "ln_1",
    .fused_qkv = "attn.c_attn",
    .attention_out = "attn.c_proj",
    .mlp_norm = "ln_2",
    .up = "mlp.c_fc",
    .down = "mlp.c_proj",
    .transposed = true,
};

inline constexpr WeightNames opt_names{
    .roots = {{{"model.decoder."}, {"decoder."}}},
    .token_embedding = "embed_tokens",
    .position_embedding = "embed_positions",
    .final_norm = "final_layer_norm",
    .layers = "layers",
    .attention_norm = "self_attn_layer_norm",
    .query = "self_attn.q_proj",
    .key = "self_attn.k_proj",
    .value = "self_attn.v_proj",
    .attention_out = "self_attn.out_proj",
    .mlp_norm = "final_layer_norm",
    .up = "fc1",
    .down = "fc2",
};

}  // namespace troupe
