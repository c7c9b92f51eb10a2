// The string formats that a schema may name.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe::grammar {

/// A pattern whose every whole match has the format. It is empty for a format that any string has,
/// and unset for one that is not supported.
std::optional<std::string> format_pattern(std::string_view name);

}  // namespace troupe::grammar
