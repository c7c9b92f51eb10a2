// gpt-oss.
#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/expert_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {

ModelConfig read_gpt_oss(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 201088, "hidden_size": 2880, "intermediate_size": 2880, "head_dim": 64,
      "num_hidden_layers": 36, "num_attention_heads": 64, "num_key_value_heads": 8,
      "max_position_embeddings": 131072, "hidden_act": "silu", "rms_norm_eps": 1e-5,
      "sliding_window": 128, "attention_bias": true, "num_experts": 128, "num_experts_per_tok": 4,
      "swiglu_alpha": 1.702, "swiglu_limit": 7, "rope_parameters": {
        "rope_type": "yarn", "factor": 32, "truncate": false,
        "original_max_position_embeddings": 4096}})");
  Decoder decoder = Decoder::read_rotary(fields);
  AttentionSpec& attention = decoder.attention;
  attention.rope = add_rope(fields, {attention.head_size, 150'000}, decoder.config);
  attention.names.sinks = "self_attn.sinks";
  read_attention_bias(fields, attention);

  require_text(fields, "hidden_act", {"silu", "swish"});
  RoutedSpec routed = read_routed(fields, read_mlp(fields), "num_experts");
  routed.names.router = "router";
  routed.rule.renormalizes = true;  // Which is the softmax of the chosen alone.
  routed.activation = Activation::clamped_silu;
  routed.limit = static_cast<float>(fields.required_number("swiglu_limit", 0, max_width));
  routed.slope = static_cast<float>(fields.required_number("swiglu_alpha", 0, max_width));
  routed.has_bias = routed.is_interleaved = true;
  return decoder.stack(ExpertsSpec{routed},
                       read_windows(fields, decoder.config.num_layers, read_window(fields),
                                    [](int layer) { return layer % 2 == 0; }));
}

}  // namespace troupe
