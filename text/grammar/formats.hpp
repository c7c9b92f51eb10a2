// The string formats that a schema can enforce.
#pragma once

#include <string_view>

namespace troupe::grammar {

/// A pattern whose every whole match has the format. It is empty for a format that is only an
/// annotation.
std::string_view format_pattern(std::string_view name);

}  // namespace troupe::grammar
