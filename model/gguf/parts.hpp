// A GGUF model that may be split over several files.
#pragma once

#include <filesystem>

#include "model/gguf/header.hpp"

namespace troupe::gguf {

/// The first part's metadata and the tensors of all, given any part. No two have one name.
Header read_parts(const std::filesystem::path& path);

}  // namespace troupe::gguf
