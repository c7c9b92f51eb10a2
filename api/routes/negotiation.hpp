// What a client says that it accepts.
#pragma once

#include <optional>
#include <string_view>

namespace troupe {

/// The highest `q` that an Accept or Accept-Encoding header gives to `name`, if it names it.
std::optional<double> quality_of(std::string_view header, std::string_view name);

}  // namespace troupe
