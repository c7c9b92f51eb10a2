// How the text layer, which does no I/O, gets at a checkpoint's files.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

/// Gives UTF-8 with no byte-order mark, or nothing for a file that the checkpoint lacks.
using ReadFile = std::function<std::optional<std::string>(std::string_view name)>;

}  // namespace troupe
