// Turns the rotary settings of config.json, in either spelling, into frequencies.
#pragma once

#include "model/checkpoint/json_fields.hpp"
#include "model/config.hpp"

namespace troupe {

/// What a family makes of the settings.
struct RopeRules {
  int head_size = 0;
  double theta = 10'000;  ///< Where the config gives none.
  bool may_be_partial = false;
  bool has_older_longrope = false;  ///< Phi-3 once called it `su` and `yarn`.
  bool grows_queries = false;       ///< By `llama_4_scaling_beta`.
};

// These add a rope to the model's, unless it has the same one, and return its index.

/// It needs the model's trained context, and lengthens that if the scaling does.
int add_rope(const JsonFields& config, const RopeRules& rules, ModelConfig& model);
/// Gemma has one rope for its full layers and another for its sliding ones. Its context is that
/// after scaling.
int add_gemma_rope(const JsonFields& config, bool slides, int head_size, ModelConfig& model);

/// What latent attention multiplies its scores by, where the rope is scaled.
double read_yarn_sharpening(const JsonFields& config);

}  // namespace troupe
