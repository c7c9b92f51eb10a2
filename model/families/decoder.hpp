// The usual decoder, which a family reads, adjusts, and then stacks into layers.
#pragma once

#include <span>
#include <string_view>

#include "model/checkpoint/json_fields.hpp"
#include "model/config.hpp"

namespace troupe {

struct NormNames {
  std::string_view mixer = "input_layernorm";
  std::string_view feed_forward = "post_attention_layernorm";
  std::string_view mixer_output;
  std::string_view feed_forward_output;
};

/// What a family calls its sizes.
struct SizeKeys {
  const char* positions = "max_position_embeddings";
  const char* width = "hidden_size";
  const char* layers = "num_hidden_layers";
  const char* heads = "num_attention_heads";
};

/// The sizes that every model has, but for its heads, and whether its embeddings are tied.
ModelConfig read_model_sizes(const JsonFields& fields, const SizeKeys& keys = {});
/// Grouped KV heads. It leaves the rope and the biases to the caller.
AttentionSpec read_attention(const JsonFields& fields, int hidden_size);
void read_attention_bias(const JsonFields& fields, AttentionSpec& attention);
/// Gives each head's query and key an RMS norm, under the usual names.
void add_head_norms(AttentionSpec& attention);
MlpSpec read_mlp(const JsonFields& fields, const char* size_key = "intermediate_size",
                 const char* activation_key = "hidden_act");

struct Decoder {
  ModelConfig config;
  AttentionSpec attention;
  NormNames norms;

  /// RMS norms and grouped KV heads.
  static Decoder read_rotary(const JsonFields& fields, const char* epsilon_key = "rms_norm_eps");
  /// Learned positions, LayerNorm and a KV head for each head.
  static Decoder read_learned(const JsonFields& fields, const SizeKeys& keys);

  void add_layer(int layer, const LayerSpec& mixer, const LayerSpec& feed_forward);
  /// Every layer is the attention, with its own window if there are any, and this.
  ModelConfig stack(const LayerSpec& feed_forward, std::span<const int> windows = {});
};

}  // namespace troupe
