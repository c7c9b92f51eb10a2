// The model families: for each `model_type`, how its config.json becomes a ModelConfig.
#pragma once

#include <span>
#include <string_view>

#include "model/config.hpp"
#include "model/json_fields.hpp"

namespace troupe {

struct Family {
  std::string_view model_type;
  ModelConfig (*read)(const JsonFields& config);
};

std::span<const Family> families();

}  // namespace troupe
