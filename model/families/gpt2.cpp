// GPT-2.
#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/families.hpp"

namespace troupe {
namespace {

/// GPT-2 has its own names for the sizes, and the usual names override them.
SizeKeys gpt2_size_keys(const JsonFields& fields) {
  const SizeKeys usual;
  return {either(fields, usual.positions, "n_positions"), either(fields, usual.width, "n_embd"),
          either(fields, usual.layers, "n_layer"), either(fields, usual.heads, "n_head")};
}

}  // namespace

ModelConfig read_gpt2(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 50257, "n_embd": 768, "n_layer": 12, "n_head": 12, "n_positions": 1024,
      "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5,
      "tie_word_embeddings": true})");
  require_flag(fields, "scale_attn_by_inverse_layer_idx", false);
  require_flag(fields, "add_cross_attention", false);
  Decoder decoder = Decoder::read_learned(fields, gpt2_size_keys(fields));
  decoder.config.names = {.roots = {{"transformer.", "lm_head", "h"}, {"", "lm_head", "h"}},
                          .token_embedding = "wte",
                          .position_embedding = "wpe",
                          .final_norm = "ln_f",
                          .transposed = true,
                          .token_classifier = "classifier"};
  decoder.config.norm_epsilon = read_epsilon(fields, "layer_norm_epsilon");
  decoder.norms = {"ln_1", "ln_2"};
  decoder.attention.names = {.fused_qkv = "attn.c_attn", .out = "attn.c_proj"};
  decoder.attention.qkv_bias = decoder.attention.out_bias = true;
  if (!fields.flag("scale_attn_weights").value_or(true)) decoder.attention.scale = 1;
  return decoder.stack(MlpSpec{
      .names = {"", "mlp.c_fc", "mlp.c_proj"},
      .size = fields.integer("n_inner", 1, max_width).value_or(4 * decoder.config.hidden_size),
      .activation = read_activation(fields, "activation_function"),
      .has_bias = true});
}

}  // namespace troupe
