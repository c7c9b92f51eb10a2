// OPT.
#include <fmt/core.h>

#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/families.hpp"

namespace troupe {

ModelConfig read_opt(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 50272, "hidden_size": 768, "ffn_dim": 3072, "num_hidden_layers": 12,
      "num_attention_heads": 12, "max_position_embeddings": 2048, "activation_function": "relu",
      "tie_word_embeddings": true})");
  require_flag(fields, "do_layer_norm_before", true);
  require_flag(fields, "_remove_final_layer_norm", false);
  require_flag(fields, "layer_norm_elementwise_affine", true);
  Decoder decoder = Decoder::read_learned(fields, {});
  ModelConfig& config = decoder.config;
  if (fields.integer("word_embed_proj_dim", 1, max_width).value_or(config.hidden_size) !=
      config.hidden_size) {
    fields.refuse("word_embed_proj_dim",
                  fmt::format("only the hidden_size, {}, is supported", config.hidden_size));
  }
  config.names = {.roots = {{"model.decoder."}, {"decoder."}},
                  .position_embedding = "embed_positions",
                  .final_norm = "final_layer_norm"};
  config.position_offset = 2;
  config.norm_epsilon = 1e-5F;
  decoder.norms = {"self_attn_layer_norm", "final_layer_norm"};
  decoder.attention.names.out = "self_attn.out_proj";
  MlpSpec mlp = read_mlp(fields, "ffn_dim", "activation_function");
  mlp.names = {"", "fc1", "fc2"};
  mlp.has_bias = decoder.attention.qkv_bias = decoder.attention.out_bias =
      fields.flag("enable_bias").value_or(true);
  return decoder.stack(mlp);
}

}  // namespace troupe
