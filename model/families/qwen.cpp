// Qwen2, Qwen2.5, Qwen3, Qwen3's mixtures, and the text models of their vision models.
#include "model/families/qwen.hpp"

#include <algorithm>

#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/expert_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {
namespace {

JsonFields with_qwen_defaults(const JsonFields& given) {
  return with_defaults(given, R"({
      "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 32,
      "max_position_embeddings": 32768, "hidden_act": "silu", "rms_norm_eps": 1e-6,
      "sliding_window": 4096, "max_window_layers": 28})");
}

int read_qwen_window(const JsonFields& fields) {
  return read_flag(fields, "use_sliding_window") ? read_window(fields) : 0;
}

Decoder read_qwen_decoder(const JsonFields& fields, bool is_third, double theta) {
  require_absent(fields, "dual_chunk_attention_config");
  Decoder decoder = Decoder::read_rotary(fields);
  AttentionSpec& attention = decoder.attention;
  attention.rope = add_rope(fields, {attention.head_size, theta}, decoder.config);
  attention.qkv_bias = true;
  if (is_third) {
    add_head_norms(attention);
    read_attention_bias(fields, attention);
  }
  return decoder;
}

ModelConfig read_dense_qwen(const JsonFields& given, bool is_third, double theta) {
  const JsonFields fields = with_qwen_defaults(given);
  Decoder decoder = read_qwen_decoder(fields, is_third, theta);
  const int window = read_qwen_window(fields);
  const auto slides = [&](int layer) {
    return window > 0 && layer >= fields.required_integer("max_window_layers", 0, max_count);
  };
  return decoder.stack(read_mlp(fields),
                       read_windows(fields, decoder.config.num_layers, window, slides));
}

ModelConfig stack_qwen_mixture(const JsonFields& fields, Decoder decoder,
                               const ExpertsSpec& experts) {
  for (int layer = 0; layer < decoder.config.num_layers; ++layer) {
    decoder.add_layer(layer, decoder.attention,
                      is_dense_qwen_layer(fields, layer) ? LayerSpec(read_mlp(fields)) : experts);
  }
  return decoder.config;
}

}  // namespace

ExpertsSpec read_qwen_experts(const JsonFields& fields) {
  RoutedSpec routed = read_routed(fields, read_mlp(fields, "moe_intermediate_size"), "num_experts");
  routed.rule.renormalizes = read_flag(fields, "norm_topk_prob");
  return {routed};
}

bool is_dense_qwen_layer(const JsonFields& fields, int layer) {
  return std::ranges::count(fields.integers("mlp_only_layers", 0, max_count), layer) > 0 ||
         (layer + 1) % fields.integer("decoder_sparse_step", 1, max_count).value_or(1) != 0;
}

ModelConfig read_qwen2(const JsonFields& fields) {
  return read_dense_qwen(fields, /*is_third=*/false, 1e4);
}

ModelConfig read_qwen2_5_vl_text(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 152064, "hidden_size": 8192, "intermediate_size": 29568,
      "num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8,
      "rms_norm_eps": 1e-5, "max_window_layers": 80})");
  return read_dense_qwen(fields, /*is_third=*/false, 1e6);
}

ModelConfig read_qwen3(const JsonFields& given) {
  return read_dense_qwen(with_defaults(given, R"({"head_dim": 128})"), /*is_third=*/true, 1e4);
}

ModelConfig read_qwen3_vl_text(const JsonFields& given) {
  require_flag(given, "use_sliding_window", false);
  const JsonFields fields =
      with_defaults(given, R"({"head_dim": 128, "max_position_embeddings": 128000})");
  return read_dense_qwen(fields, /*is_third=*/true, 5e5);
}

ModelConfig read_qwen3_moe(const JsonFields& given) {
  const JsonFields fields = with_qwen_defaults(with_defaults(given, R"({
      "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24,
      "num_key_value_heads": 4, "moe_intermediate_size": 768, "num_experts": 128,
      "num_experts_per_tok": 8})"));
  Decoder decoder = read_qwen_decoder(fields, /*is_third=*/true, 1e4);
  decoder.attention.window = read_qwen_window(fields);
  return stack_qwen_mixture(fields, decoder, read_qwen_experts(fields));
}

ModelConfig read_qwen3_vl_moe_text(const JsonFields& given) {
  const JsonFields fields = with_qwen_defaults(with_defaults(given, R"({
      "hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 24,
      "num_attention_heads": 16, "num_key_value_heads": 16, "max_position_embeddings": 128000,
      "moe_intermediate_size": 1408, "num_experts": 60, "num_experts_per_tok": 4,
      "tie_word_embeddings": true, "norm_topk_prob": true})"));
  require_flag(fields, "use_sliding_window", false);
  require_flag(fields, "norm_topk_prob", true);
  return stack_qwen_mixture(fields, read_qwen_decoder(fields, /*is_third=*/true, 5e5),
                            read_qwen_experts(fields));
}

}  // namespace troupe
