#include "model/families/decoder.hpp"

#include <utility>

#include <fmt/core.h>

#include "model/families/config_fields.hpp"

namespace troupe {
namespace {

constexpr int max_vocab_size = 1 << 26;

int even_head_size(const JsonFields& fields, const char* heads_key, int hidden_size) {
  const int num_heads = read_count(fields, heads_key);
  if (hidden_size % num_heads != 0)
    fields.refuse(heads_key, fmt::format("it must divide the width, {}", hidden_size));
  return hidden_size / num_heads;
}

}  // namespace

ModelConfig read_model_sizes(const JsonFields& fields, const SizeKeys& keys) {
  return {.vocab_size = fields.required_integer("vocab_size", 1, max_vocab_size),
          .max_positions = fields.required_integer(keys.positions, 1, max_context),
          .hidden_size = read_width(fields, keys.width),
          .num_layers = read_count(fields, keys.layers),
          .tied_embeddings = read_flag(fields, "tie_word_embeddings")};
}

AttentionSpec read_attention(const JsonFields& fields, int hidden_size) {
  AttentionSpec spec{.num_heads = read_count(fields, "num_attention_heads")};
  spec.num_kv_heads = fields.integer("num_key_value_heads", 1, max_count).value_or(spec.num_heads);
  if (spec.num_heads % spec.num_kv_heads != 0) {
    fields.refuse("num_key_value_heads",
                  fmt::format("it must divide num_attention_heads, {}", spec.num_heads));
  }
  const std::optional<int> head_dim = fields.integer("head_dim", 1, max_count);
  spec.head_size =
      head_dim ? *head_dim : even_head_size(fields, "num_attention_heads", hidden_size);
  if (spec.head_size % 2 != 0)
    fields.refuse("head_dim",
                  fmt::format("rotary heads need an even size, not {}", spec.head_size));
  spec.scale = usual_attention_scale(spec.head_size);
  return spec;
}

void read_attention_bias(const JsonFields& fields, AttentionSpec& attention) {
  attention.qkv_bias = attention.out_bias = read_flag(fields, "attention_bias");
}

void add_head_norms(AttentionSpec& attention) {
  attention.names.query_norm = "self_attn.q_norm";
  attention.names.key_norm = "self_attn.k_norm";
}

MlpSpec read_mlp(const JsonFields& fields, const char* size_key, const char* activation_key) {
  return {.size = read_width(fields, size_key),
          .activation = read_activation(fields, activation_key)};
}

Decoder Decoder::read_rotary(const JsonFields& fields, const char* epsilon_key) {
  Decoder decoder{read_model_sizes(fields)};
  decoder.attention = read_attention(fields, decoder.config.hidden_size);
  decoder.config.norm_epsilon = read_epsilon(fields, epsilon_key);
  return decoder;
}

Decoder Decoder::read_learned(const JsonFields& fields, const SizeKeys& keys) {
  Decoder decoder{read_model_sizes(fields, keys)};
  decoder.config.norm = NormKind::layer;
  AttentionSpec& attention = decoder.attention;
  attention.num_heads = attention.num_kv_heads = read_count(fields, keys.heads);
  attention.head_size = even_head_size(fields, keys.heads, decoder.config.hidden_size);
  attention.scale = usual_attention_scale(attention.head_size);
  return decoder;
}

void Decoder::add_layer(int layer, const LayerSpec& mixer, const LayerSpec& feed_forward) {
  config.sublayers.push_back({layer, mixer, norms.mixer, norms.mixer_output});
  config.sublayers.push_back({layer, feed_forward, norms.feed_forward, norms.feed_forward_output});
}

ModelConfig Decoder::stack(const LayerSpec& feed_forward, std::span<const int> windows) {
  for (int layer = 0; layer < config.num_layers; ++layer) {
    if (!windows.empty()) attention.window = windows[layer];
    add_layer(layer, attention, feed_forward);
  }
  return std::move(config);
}

}  // namespace troupe
