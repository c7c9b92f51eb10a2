// A GGUF model's tensors under their Hugging Face names.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "model/checkpoint/weights.hpp"
#include "model/gguf/translation.hpp"

namespace troupe::gguf {

/// A tensor that no rule covers keeps its name, so the audit of unread tensors finds it.
std::unique_ptr<Weights> rename_weights(const Translation& model, const std::filesystem::path& path,
                                        std::optional<DType> convert_to);

}  // namespace troupe::gguf
