// The end tokens and default sampling settings that a checkpoint's authors chose.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/ids.hpp"
#include "core/sampling.hpp"

namespace troupe {

/// From both files; sorted, without repeats. Throws SetupError.
std::vector<TokenId> parse_end_tokens(std::string_view generation_config_json,
                                      std::string_view config_json);

/// Neutral rules but for the settings that the file gives. Throws SetupError.
SamplingRules parse_sampling_defaults(std::string_view generation_config_json);

struct OutputDefaults {
  std::optional<int> max_tokens;
  bool skip_special_tokens = true;
};

/// Throws SetupError.
OutputDefaults parse_output_defaults(std::string_view generation_config_json);

}  // namespace troupe
