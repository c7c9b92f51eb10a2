// Reads the parts of config.json that several families have in common. Every failure is a
// SetupError.
#pragma once

#include <functional>
#include <string_view>

#include "model/checkpoint/json_fields.hpp"
#include "model/config.hpp"

namespace troupe {

// Far beyond any real model, and small enough that a few widths, or three times the heads times
// their size, fit an int. A width times a count does not.
inline constexpr int max_width = 1 << 20;
inline constexpr int max_count = 1 << 12;
inline constexpr int max_context = 1 << 26;

/// The class defaults of `transformers`. They fill in absent fields only: null means "none".
JsonFields with_defaults(const JsonFields& fields, std::string_view defaults_json);

/// Refuses what no family implements.
void require_plain_decoder(const JsonFields& fields);
/// An absent flag counts as the supported one.
void require_flag(const JsonFields& fields, const char* key, bool supported);
void require_absent(const JsonFields& fields, const char* key);

Activation read_activation(const JsonFields& fields, const char* key);
float read_epsilon(const JsonFields& fields, const char* key);
float usual_attention_scale(double head_size);

/// What a family calls its sizes.
struct SizeKeys {
  const char* positions = "max_position_embeddings";
  const char* width = "hidden_size";
  const char* layers = "num_hidden_layers";
  const char* heads = "num_attention_heads";
};

/// RMS norms, a gated MLP and grouped KV heads. It leaves the rope to the caller.
ModelConfig read_rotary_shape(const JsonFields& fields, const WeightNames& names,
                              const char* activation_key = "hidden_act");
/// Learned positions, LayerNorm and a KV head for each head. It leaves the MLP's size to the
/// caller.
ModelConfig read_learned_shape(const JsonFields& fields, const WeightNames& names,
                               const SizeKeys& keys);

void read_attention_bias(const JsonFields& fields, ModelConfig& config);
/// 0 for none.
int read_window(const JsonFields& fields);
/// The layers that have the window: those that `layer_types` names, else those that `slides` does.
void read_sliding_layers(const JsonFields& fields, const std::function<bool(int layer)>& slides,
                         ModelConfig& config);

}  // namespace troupe
