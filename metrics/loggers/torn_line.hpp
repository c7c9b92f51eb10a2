// Mends the end of a JSON Lines file whose last writer was killed, or lost power, in mid-line.
#pragma once

#include <filesystem>

#include "metrics/loggers/descriptor.hpp"

namespace troupe {

/// Removes a last line that is part of a JSON object, since readers such as jq stop at one. Other
/// text stays, and so does all of a file that another server has open. `file` is `path`, open for
/// writing. Returns whether the file still ends in mid-line.
bool remove_torn_line(const std::filesystem::path& path, const Descriptor& file);

}  // namespace troupe
