// Gemma 3, saved with or without its vision tower.
#include <cmath>

#include "model/families/config_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/llama.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {
namespace {

constexpr WeightNames gemma3_text_names = [] {
  WeightNames names = llama_names;
  names.query_norm = "self_attn.q_norm";
  names.key_norm = "self_attn.k_norm";
  names.attention_out_norm = "post_attention_layernorm";
  names.mlp_norm = "pre_feedforward_layernorm";
  names.mlp_out_norm = "post_feedforward_layernorm";
  return names;
}();

constexpr WeightNames gemma3_names = [] {
  WeightNames names = gemma3_text_names;
  names.roots = {{{"language_model.model.", "language_model.lm_head"}, {"model.language_model."}}};
  return names;
}();

}  // namespace

ModelConfig read_gemma3_text(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "head_dim": 256,
      "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
      "max_position_embeddings": 131072, "hidden_activation": "gelu_pytorch_tanh",
      "rms_norm_eps": 1e-6, "query_pre_attn_scalar": 256, "sliding_window": 4096,
      "sliding_window_pattern": 6, "tie_word_embeddings": true})");
  require_absent(fields, "attn_logit_softcapping");
  require_absent(fields, "final_logit_softcapping");
  require_flag(fields, "use_bidirectional_attention", false);
  ModelConfig config = read_rotary_shape(fields, gemma3_text_names, "hidden_activation");
  read_gemma3_ropes(fields, config);
  read_attention_bias(fields, config);
  config.embedding_scale = static_cast<float>(std::sqrt(config.hidden_size));
  config.norm_weight_offset = 1;
  config.attention = {
      usual_attention_scale(fields.required_number("query_pre_attn_scalar", 1, max_width)),
      read_window(fields)};
  const auto slides = [&](int layer) {
    return (layer + 1) % fields.required_integer("sliding_window_pattern", 1, max_count) != 0;
  };
  read_sliding_layers(fields, slides, config);
  return config;
}

/// The language model alone. The vision tower is never read.
ModelConfig read_gemma3(const JsonFields& fields) {
  const JsonFields text = fields.object_or_empty("text_config");
  require_plain_decoder(text);
  ModelConfig config = read_gemma3_text(text);
  config.names = gemma3_names;
  config.tied_embeddings = fields.flag("tie_word_embeddings").value_or(true);
  return config;
}

}  // namespace troupe
