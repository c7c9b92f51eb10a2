// What --runner, --convert and --pooler-config say.
#pragma once

#include <optional>
#include <string_view>

#include "model/pooler_spec.hpp"

namespace troupe {

/// Whatever is unset is left to the model's files.
struct PoolerFlags {
  std::optional<bool> pools;
  std::optional<bool> classifies;
  std::optional<bool> is_by_token;
  std::optional<Summary> summary;
  std::optional<bool> use_activation;
  std::optional<int> dimensions;
  std::optional<float> logit_mean;
  std::optional<float> logit_sigma;
  bool has_pooler_config = false;
};

/// Throws a SetupError that names the flag.
PoolerFlags parse_pooler_flags(std::string_view runner, std::string_view convert,
                               std::string_view pooler_config);

}  // namespace troupe
