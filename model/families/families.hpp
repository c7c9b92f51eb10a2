// The model families: for each `model_type`, how its config.json becomes a ModelConfig.
#pragma once

#include <span>
#include <string_view>

#include "model/checkpoint/json_fields.hpp"
#include "model/config.hpp"

namespace troupe {

using ReadConfig = ModelConfig(const JsonFields& config);

struct Family {
  std::string_view model_type;
  ReadConfig* read;
};

std::span<const Family> families();

// Each is in its family's file.
ReadConfig read_gemma3;
ReadConfig read_gemma3_text;
ReadConfig read_gpt2;
ReadConfig read_llama;
ReadConfig read_mistral;
ReadConfig read_opt;
ReadConfig read_phi3;
ReadConfig read_qwen2;
ReadConfig read_qwen3;

}  // namespace troupe
