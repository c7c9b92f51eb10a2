// Qwen2, Qwen2.5 and Qwen3.
#include "model/families/config_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/llama.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {
namespace {

constexpr WeightNames qwen3_names = [] {
  WeightNames names = llama_names;
  names.query_norm = "self_attn.q_norm";
  names.key_norm = "self_attn.k_norm";
  return names;
}();

ModelConfig read_qwen_shape(const JsonFields& given, const WeightNames& names) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 32,
      "max_position_embeddings": 32768, "hidden_act": "silu", "rms_norm_eps": 1e-6,
      "sliding_window": 4096, "max_window_layers": 28})");
  require_absent(fields, "dual_chunk_attention_config");
  ModelConfig config = read_rotary_shape(fields, names);
  read_rope(fields, config);
  int full_layers = config.num_layers;
  if (fields.flag("use_sliding_window").value_or(false)) {
    config.attention.window = read_window(fields);
    full_layers = fields.required_integer("max_window_layers", 0, max_count);
  }
  read_sliding_layers(fields, [&](int layer) { return layer >= full_layers; }, config);
  return config;
}

}  // namespace

ModelConfig read_qwen2(const JsonFields& fields) {
  ModelConfig config = read_qwen_shape(fields, llama_names);
  config.qkv_bias = true;
  return config;
}

ModelConfig read_qwen3(const JsonFields& fields) {
  ModelConfig config = read_qwen_shape(with_defaults(fields, R"({"head_dim": 128})"), qwen3_names);
  read_attention_bias(fields, config);
  return config;
}

}  // namespace troupe
