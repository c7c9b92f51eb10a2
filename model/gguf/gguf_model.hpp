// A GGUF model, seen as the Hugging Face folder that it was converted from.
#pragma once

#include <filesystem>

#include "model/checkpoint/model_folder.hpp"

namespace troupe::gguf {

/// `path` is the file, or any of its parts. Throws a SetupError that names the cause. The tokenizer
/// is looked at only when its files are read, so another can stand in for one that is refused.
ModelFolder open_model(const std::filesystem::path& path);

}  // namespace troupe::gguf
