// Phi-3.
#include "model/families/config_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/llama.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {
namespace {

constexpr WeightNames phi3_names = [] {
  WeightNames names = llama_names;
  names.query = names.key = names.value = names.gate = names.up = "";
  names.fused_qkv = "self_attn.qkv_proj";
  names.fused_gate_up = "mlp.gate_up_proj";
  return names;
}();

}  // namespace

ModelConfig read_phi3(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192,
      "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 4096,
      "original_max_position_embeddings": 4096, "hidden_act": "silu", "rms_norm_eps": 1e-5})");
  ModelConfig config = read_rotary_shape(fields, phi3_names);
  read_phi3_rope(fields, config);
  config.attention.window = read_window(fields);
  config.sliding.assign(config.num_layers, true);
  return config;
}

}  // namespace troupe
