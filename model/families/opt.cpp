// OPT.
#include <fmt/core.h>

#include "model/families/config_fields.hpp"
#include "model/families/families.hpp"

namespace troupe {
namespace {

constexpr WeightNames opt_names{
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

}  // namespace

ModelConfig read_opt(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 50272, "hidden_size": 768, "ffn_dim": 3072, "num_hidden_layers": 12,
      "num_attention_heads": 12, "max_position_embeddings": 2048, "activation_function": "relu",
      "tie_word_embeddings": true})");
  require_flag(fields, "do_layer_norm_before", true);
  require_flag(fields, "_remove_final_layer_norm", false);
  require_flag(fields, "layer_norm_elementwise_affine", true);
  ModelConfig config = read_learned_shape(fields, opt_names, {});
  if (fields.integer("word_embed_proj_dim", 1, max_width).value_or(config.hidden_size) !=
      config.hidden_size) {
    fields.refuse("word_embed_proj_dim",
                  fmt::format("only the hidden_size, {}, is supported", config.hidden_size));
  }
  config.position_offset = 2;
  config.mlp_size = fields.required_integer("ffn_dim", 1, max_width);
  config.norm_epsilon = 1e-5F;
  config.qkv_bias = config.attention_out_bias = config.mlp_bias =
      fields.flag("enable_bias").value_or(true);
  return config;
}

}  // namespace troupe
