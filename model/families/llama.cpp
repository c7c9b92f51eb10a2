#include "model/families/llama.hpp"

#include "model/families/config_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {

ModelConfig read_llama(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
      "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048,
      "hidden_act": "silu", "rms_norm_eps": 1e-6})");
  ModelConfig config = read_rotary_shape(fields, llama_names);
  read_rope(fields, config);
  read_attention_bias(fields, config);
  config.mlp_bias = fields.flag("mlp_bias").value_or(false);
  return config;
}

}  // namespace troupe
