// Turns the rotary settings of config.json, in either spelling, into frequencies.
#pragma once

#include "model/checkpoint/json_fields.hpp"
#include "model/config.hpp"

namespace troupe {

// Each needs the model's head size and trained context, and lengthens that if the scaling does.

void read_rope(const JsonFields& config, ModelConfig& model);
/// Phi-3 may rotate part of a head, and has older names for LongRoPE.
void read_phi3_rope(const JsonFields& config, ModelConfig& model);
/// Gemma 3 has one rope for its full layers and another for its sliding ones.
void read_gemma3_ropes(const JsonFields& config, ModelConfig& model);

}  // namespace troupe
