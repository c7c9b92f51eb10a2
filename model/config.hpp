// A checkpoint's config.json, reduced to what the transformer needs to know about any family.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/device/device.hpp"
#include "model/device/tensor.hpp"
#include "model/layer_specs.hpp"
#include "model/pooler_spec.hpp"

namespace troupe {

/// The parts of the names that depend on which class saved the checkpoint.
struct WeightRoot {
  std::string_view prefix;  ///< Of every name but the head's.
  std::string_view head = "lm_head";
  std::string_view layers = "layers";  ///< A layer's names follow this and its number.

  bool operator==(const WeightRoot&) const = default;
};

/// Where a family keeps the tensors outside its layers, without ".weight" and ".bias".
struct WeightNames {
  /// A checkpoint may use any: alone, bare, or inside a model that also sees or hears.
  std::vector<WeightRoot> roots{{"model."},
                                {""},
                                {"model.language_model."},
                                {"language_model."},
                                {"language_model.model.", "language_model.lm_head"},
                                {"language_model.model.", "language_model.lm_head", "blocks"},
                                {"model.text_model."}};
  std::string_view token_embedding = "embed_tokens";
  std::string_view position_embedding;  ///< Empty unless positions are learned.
  /// The norm that is in no layer. In an encoder it comes first, just after the embeddings.
  std::string_view final_norm = "norm";
  bool transposed = false;  ///< A layer's matrices are stored as [inputs, outputs].
  /// The starts of names, after the root's `layers` and a dot, that may be stored and go unread.
  std::vector<std::string> unused;
  std::string_view type_embedding;  ///< Empty unless tokens have types.
  /// The heads of classifiers: for each token, and for a prompt. They take no root's prefix.
  std::string_view token_classifier = "score";
  std::string_view classifier = "score";
  std::string_view classifier_input;    ///< Empty, or a layer with tanh before `classifier`.
  bool roots_classifier_input = false;  ///< That one does take the prefix.

  bool operator==(const WeightNames&) const = default;
};

struct RopeConfig {
  std::vector<float> frequencies;  ///< Radians per position.
  float scale = 1;
  int short_context = 0;  ///< LongRoPE has other frequencies for contexts up to this length.
  std::vector<float> short_frequencies;
  float query_growth = 0;
  int query_period = 1;

  /// The longest context chooses, not each sequence's length, so a cached key stays valid.
  RopeSpec spec(int max_positions) const {
    return {max_positions <= short_context ? short_frequencies : frequencies, max_positions, scale,
            query_growth, query_period};
  }

  bool operator==(const RopeConfig&) const = default;
};

struct ModelConfig {
  std::string family;  ///< The config's `model_type`.
  int vocab_size = 0;
  int max_positions = 0;
  int hidden_size = 0;
  int num_layers = 0;
  std::vector<Sublayer> sublayers;
  std::vector<RopeConfig> ropes;
  float embedding_scale = 1;
  int position_offset = 0;  ///< Rows of the position table before that of position 0.
  NormKind norm = NormKind::rms;
  float norm_epsilon = 0;
  float norm_weight_offset = 0;  ///< Added to the stored weights.
  float logit_cap = 0;           ///< A soft one; 0 is none.
  bool tied_embeddings = false;
  /// It was trained in bfloat16, to activations far beyond float16's greatest, 65504.
  bool overflows_float16 = false;
  DType dtype = DType::f32;  ///< What the config says that the weights are.
  WeightNames names;
  bool may_be_quantized = false;  ///< The checkpoint's files and the options say, not its config.
  /// Its attention is bidirectional, and a sublayer's norm follows the addition to the residual.
  bool is_encoder = false;
  int num_token_types = 0;
  /// Set if it is served to embed or classify. It then has no head for text.
  std::optional<PoolerSpec> pooler;
  std::optional<int> usual_positions;  ///< The length that an embedder was trained for.

  /// The context when the user does not say. LongRoPE's long one costs accuracy on short texts.
  int default_positions() const {
    const int plain =
        !ropes.empty() && ropes[0].short_context > 0 ? ropes[0].short_context : max_positions;
    return std::min(plain, usual_positions.value_or(plain));
  }

  bool operator==(const ModelConfig&) const = default;
};

/// Throws SetupError for a wrong type or range, and for arithmetic that is not implemented. It sets
/// no `pooler`; see model/pooling/pooling.hpp.
ModelConfig parse_model_config(std::string_view config_json);

}  // namespace troupe
