// Finds an adapter's files: in a folder, or in the Hugging Face cache, downloading them into it.
#pragma once

#include <filesystem>
#include <string>

#include "model/hub/hub.hpp"

namespace troupe {

inline constexpr const char* adapter_weights_file = "adapter_model.safetensors";

/// The hub is asked for its newest commit each time, and the cache serves if it cannot be. Only the
/// options' cache and token count. Throws a SetupError that names the cause.
std::filesystem::path locate_adapter(const std::string& folder_or_hub_name,
                                     const HubOptions& options);

}  // namespace troupe
