// Phi-3.
#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/families.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {

ModelConfig read_phi3(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192,
      "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 4096,
      "original_max_position_embeddings": 4096, "hidden_act": "silu", "rms_norm_eps": 1e-5})");
  Decoder decoder = Decoder::read_rotary(fields);
  AttentionSpec& attention = decoder.attention;
  attention.names.fused_qkv = "self_attn.qkv_proj";
  attention.window = read_window(fields);
  attention.rope = add_rope(
      fields,
      {.head_size = attention.head_size, .may_be_partial = true, .has_older_longrope = true},
      decoder.config);
  MlpSpec mlp = read_mlp(fields);
  mlp.names.fused_gate_up = "mlp.gate_up_proj";
  return decoder.stack(mlp);
}

}  // namespace troupe
