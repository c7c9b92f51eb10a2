// Llama.
#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/families.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {

ModelConfig read_llama(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
      "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048,
      "hidden_act": "silu", "rms_norm_eps": 1e-6})");
  Decoder decoder = Decoder::read_rotary(fields);
  decoder.attention.rope = add_rope(fields, {decoder.attention.head_size}, decoder.config);
  read_attention_bias(fields, decoder.attention);
  MlpSpec mlp = read_mlp(fields);
  mlp.has_bias = read_flag(fields, "mlp_bias");
  return decoder.stack(mlp);
}

}  // namespace troupe
