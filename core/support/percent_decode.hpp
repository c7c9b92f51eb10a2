// Reading the %XX escapes of URLs.
#pragma once

#include <string>
#include <string_view>

namespace troupe {

/// A percent sign that starts no escape stays as it is.
std::string percent_decode(std::string_view text);

}  // namespace troupe
