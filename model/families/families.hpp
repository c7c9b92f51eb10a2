// The model families: for each `model_type`, how its config.json becomes a ModelConfig.
#pragma once

#include <string_view>
#include <vector>

#include "model/checkpoint/json_fields.hpp"
#include "model/config.hpp"

namespace troupe {

using ReadConfig = ModelConfig(const JsonFields& config);

/// Reads a text model, or the one inside a model that also sees or hears.
ReadConfig read_family;
/// In alphabetical order.
std::vector<std::string_view> supported_model_types();

// Each is in its family's file.
ReadConfig read_bert;
ReadConfig read_deepseek_v3;
ReadConfig read_gemma3_text;
ReadConfig read_gemma4_text;
ReadConfig read_gemma4_unified_text;
ReadConfig read_glm4_moe_lite;
ReadConfig read_gpt2;
ReadConfig read_gpt_oss;
ReadConfig read_lfm2;
ReadConfig read_lfm2_moe;
ReadConfig read_llama;
ReadConfig read_ministral3;
ReadConfig read_mistral;
ReadConfig read_mixtral;
ReadConfig read_nemotron_h;
ReadConfig read_opt;
ReadConfig read_phi3;
ReadConfig read_qwen2;
ReadConfig read_qwen2_5_vl_text;
ReadConfig read_qwen3;
ReadConfig read_qwen3_5_moe_text;
ReadConfig read_qwen3_5_text;
ReadConfig read_qwen3_moe;
ReadConfig read_qwen3_next;
ReadConfig read_qwen3_vl_moe_text;
ReadConfig read_qwen3_vl_text;
ReadConfig read_roberta;
ReadConfig read_xlm_roberta;

}  // namespace troupe
