// Mistral and Ministral.
#include "model/families/config_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/llama.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {

ModelConfig read_mistral(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
      "max_position_embeddings": 131072, "hidden_act": "silu", "rms_norm_eps": 1e-6,
      "sliding_window": 4096})");
  ModelConfig config = read_rotary_shape(fields, llama_names);
  read_rope(fields, config);
  config.attention.window = read_window(fields);
  read_sliding_layers(fields, [&](int) { return config.attention.window > 0; }, config);
  return config;
}

}  // namespace troupe
