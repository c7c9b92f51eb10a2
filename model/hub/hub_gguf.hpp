// Finds a GGUF model: a file, one of those in a folder, or one of those in a repository.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "model/hub/hub.hpp"

namespace troupe {

/// The file or its first part, downloaded with the others if need be. `name` is FILE, FOLDER,
/// FOLDER:TAG or REPOSITORY:TAG. Nothing if neither it nor `options` calls for GGUF.
std::optional<std::filesystem::path> locate_gguf(const std::string& name,
                                                 const HubOptions& options);

}  // namespace troupe
