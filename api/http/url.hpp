// The parts of a URL that routes read.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe {

/// The first value of `name` in "a=1&b=2".
std::optional<std::string> query_value(std::string_view query, std::string_view name);

}  // namespace troupe
