// Which release this is.
#pragma once

#include <string_view>

namespace troupe {

std::string_view version();

}  // namespace troupe
