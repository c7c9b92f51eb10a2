// A checkpoint's config.json, reduced to what the transformer needs to know about any family.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/device/device.hpp"
#include "model/device/tensor.hpp"

namespace troupe {

/// The part of the names that depends on which class saved the checkpoint.
struct WeightRoot {
  std::string_view prefix;  ///< Of every name but the head's.
  std::string_view head = "lm_head";
};

/// Where a family keeps its tensors. Names leave out ".weight" and ".bias", and are empty for what
/// the family lacks.
struct WeightNames {
  std::array<WeightRoot, 2> roots;  ///< A checkpoint may use either.
  std::string_view token_embedding;
  std::string_view position_embedding;  ///< Empty where positions are rotary.
  std::string_view final_norm;
  std::string_view layers;  ///< The names below follow this and the layer's number.
  std::string_view attention_norm;
  std::string_view fused_qkv;  ///< Either this, or the next three.
  std::string_view query;
  std::string_view key;
  std::string_view value;
  std::string_view query_norm;  ///< Of each head, as is the next.
  std::string_view key_norm;
  std::string_view attention_out;
  std::string_view attention_out_norm;  ///< Of the output, before it joins the residual.
  std::string_view mlp_norm;
  std::string_view fused_gate_up;  ///< Either this, or the next two.
  std::string_view gate;
  std::string_view up;
  std::string_view down;
  std::string_view mlp_out_norm;
  bool transposed = false;  ///< A layer's matrices are stored as [inputs, outputs].
};

struct RopeConfig {
  std::vector<float> frequencies;  ///< Radians per position. Empty for learned positions.
  float scale = 1;
  int short_context = 0;  ///< LongRoPE has other frequencies for contexts up to this length.
  std::vector<float> short_frequencies;

  /// The longest context chooses, not each sequence's length, so a cached key stays valid.
  RopeSpec spec(int max_positions) const {
    return {max_positions <= short_context ? short_frequencies : frequencies, max_positions, scale};
  }
};

struct ModelConfig {
  std::string family;  ///< The config's `model_type`.
  int vocab_size = 0;
  int max_positions = 0;
  int hidden_size = 0;
  int mlp_size = 0;
  int num_layers = 0;
  int num_heads = 0;
  int num_kv_heads = 0;
  int head_size = 0;
  float embedding_scale = 1;
  int position_offset = 0;     ///< Rows of the position table before that of position 0.
  AttentionOptions attention;  ///< Its window is that of the sliding layers.
  std::vector<bool> sliding;   ///< [layers]
  RopeConfig rope;
  std::optional<RopeConfig> sliding_rope;  ///< Where the sliding layers have their own.
  NormKind norm = NormKind::rms;
  float norm_epsilon = 0;
  float norm_weight_offset = 0;  ///< Added to the stored weights.
  Activation activation = Activation::silu;
  bool qkv_bias = false;
  bool attention_out_bias = false;
  bool mlp_bias = false;
  bool tied_embeddings = false;
  DType dtype = DType::f32;  ///< What the config says that the weights are.
  WeightNames names;

  /// The context when the user does not say. LongRoPE's long one costs accuracy on short texts.
  int default_positions() const {
    return rope.short_context > 0 ? rope.short_context : max_positions;
  }
};

/// Throws SetupError for a wrong type or range, and for arithmetic that is not implemented.
ModelConfig parse_model_config(std::string_view config_json);

}  // namespace troupe
