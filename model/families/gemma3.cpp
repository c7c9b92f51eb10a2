// Gemma 3.
#include "model/families/config_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/gemma.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {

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
  Decoder decoder = read_gemma_decoder(fields);
  ModelConfig& config = decoder.config;
  config.norm_weight_offset = 1;
  config.overflows_float16 = true;
  AttentionSpec& attention = decoder.attention;
  attention.scale =
      usual_attention_scale(fields.required_number("query_pre_attn_scalar", 1, max_width));
  const int full_rope = add_gemma_rope(fields, /*slides=*/false, attention.head_size, config);
  const int sliding_rope = add_gemma_rope(fields, /*slides=*/true, attention.head_size, config);
  const std::vector<int> windows = read_windows(
      fields, config.num_layers, read_window(fields),
      [&](int layer) { return (layer + 1) % read_count(fields, "sliding_window_pattern") != 0; });
  const MlpSpec mlp = read_mlp(fields, "intermediate_size", "hidden_activation");
  for (int layer = 0; layer < config.num_layers; ++layer) {
    attention.window = windows[layer];
    attention.rope = attention.window > 0 ? sliding_rope : full_rope;
    decoder.add_layer(layer, attention, mlp);
  }
  return config;
}

}  // namespace troupe
