#include "model/families.hpp"

#include <array>
#include <cmath>

#include <fmt/core.h>

#include "model/config_fields.hpp"
#include "model/rope_config.hpp"
#include "model/weight_names.hpp"

namespace troupe {
namespace {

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

/// GPT-2 has its own names for the sizes, and the usual names override them.
SizeKeys gpt2_size_keys(const JsonFields& fields) {
  const auto choose = [&](const char* usual, const char* own) {
    return fields.find(usual) != nullptr ? usual : own;
  };
  const SizeKeys usual;
  return {choose(usual.positions, "n_positions"), choose(usual.width, "n_embd"),
          choose(usual.layers, "n_layer"), choose(usual.heads, "n_head")};
}

ModelConfig read_gpt2(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 50257, "n_embd": 768, "n_layer": 12, "n_head": 12, "n_positions": 1024,
      "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5,
      "tie_word_embeddings": true})");
  require_flag(fields, "scale_attn_by_inverse_layer_idx", false);
  require_flag(fields, "add_cross_attention", false);
  ModelConfig config = read_learned_shape(fields, gpt2_names, gpt2_size_keys(fields));
  config.mlp_size = fields.integer("n_inner", 1, max_width).value_or(4 * config.hidden_size);
  if (!fields.flag("scale_attn_weights").value_or(true)) config.attention.scale = 1;
  config.norm_epsilon = read_epsilon(fields, "layer_norm_epsilon");
  config.qkv_bias = config.attention_out_bias = config.mlp_bias = true;
  return config;
}

ModelConfig read_opt(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 50272, "hidden_size": 768, "ffn_dim": 3072, "num_hidden_layers": 12,
      "num_attention_heads": 12, "max_position_embeddings": 2048, "activation_function": "relu",
      "tie_word_embeddings": true})");
  require_flag(fields, "do_layer_norm_before", true);
  require_flag(fields, "_remove_final_layer_norm", false);
  require_flag(fields, "layer_norm_elementwise_affine", true);
  ModelConfig config = read_learned_shape(fields, opt_names, {});
  if (fields.integer("word_embed_proj_dim", 1, max_width).value_or(config.hidden_size) !=
      config.hidden_size) {
    fields.refuse("word_embed_proj_dim",
                  fmt::format("only the hidden_size, {}, is supported", config.hidden_size));
  }
  config.position_offset = 2;
  config.mlp_size = fields.required_integer("ffn_dim", 1, max_width);
  config.norm_epsilon = 1e-5F;
  config.qkv_bias = config.attention_out_bias = config.mlp_bias =
      fields.flag("enable_bias").value_or(true);
  return config;
}

}  // namespace

std::span<const Family> families() {
  static constexpr std::array all{
      Family{"gemma3", read_gemma3},     Family{"gemma3_text", read_gemma3_text},
      Family{"gpt2", read_gpt2},         Family{"llama", read_llama},
      Family{"ministral", read_mistral}, Family{"mistral", read_mistral},
      Family{"opt", read_opt},           Family{"phi3", read_phi3},
      Family{"qwen2", read_qwen2},       Family{"qwen3", read_qwen3},
  };
  return all;
}

}  // namespace troupe
