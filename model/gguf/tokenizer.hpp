// The files that a Hugging Face folder has for text, made from a GGUF model's metadata.
#pragma once

#include <string>

#include "model/checkpoint/json_fields.hpp"

namespace troupe::gguf {

std::string make_tokenizer_json(const JsonFields& metadata);
/// The named tokens and the chat templates.
std::string make_tokenizer_config(const JsonFields& metadata);
/// The end tokens and the sampling defaults.
std::string make_generation_config(const JsonFields& metadata);

}  // namespace troupe::gguf
