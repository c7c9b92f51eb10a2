// Lays a flag's JSON object over one of a model's JSON files.
#pragma once

#include <string>
#include <string_view>

namespace troupe {

/// Each member of `overrides` takes the place of the file's, except that the settings of a part of
/// the model, such as `text_config`, are merged. Empty overrides change nothing. Throws SetupError.
std::string with_overrides(std::string json, std::string_view file_name, std::string_view overrides,
                           std::string_view flag);

}  // namespace troupe
