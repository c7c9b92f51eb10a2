// GPT-2.
#include "model/families/config_fields.hpp"
#include "model/families/families.hpp"

namespace troupe {
namespace {

constexpr WeightNames gpt2_names{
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

/// GPT-2 has its own names for the sizes, and the usual names override them.
SizeKeys gpt2_size_keys(const JsonFields& fields) {
  const auto choose = [&](const char* usual, const char* own) {
    return fields.find(usual) != nullptr ? usual : own;
  };
  const SizeKeys usual;
  return {choose(usual.positions, "n_positions"), choose(usual.width, "n_embd"),
          choose(usual.layers, "n_layer"), choose(usual.heads, "n_head")};
}

}  // namespace

ModelConfig read_gpt2(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 50257, "n_embd": 768, "n_layer": 12, "n_head": 12, "n_positions": 1024,
      "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5,
      "tie_word_embeddings": true})");
  require_flag(fields, "scale_attn_by_inverse_layer_idx", false);
  require_flag(fields, "add_cross_attention", false);
  ModelConfig config = read_learned_shape(fields, gpt2_names, gpt2_size_keys(fields));
  config.mlp_size = fields.integer("n_inner", 1, max_width).value_or(4 * config.hidden_size);
  if (!fields.flag("scale_attn_weights").value_or(true)) config.attention.scale = 1;
  config.norm_epsilon = read_epsilon(fields, "layer_norm_epsilon");
  config.qkv_bias = config.attention_out_bias = config.mlp_bias = true;
  return config;
}

}  // namespace troupe
