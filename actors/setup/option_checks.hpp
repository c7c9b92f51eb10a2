// The mistakes in an engine's options that show without a model.
#pragma once

#include "actors/engine_options.hpp"

namespace troupe {

/// Throws a SetupError that names the flag.
void check_options(const EngineOptions& options);

}  // namespace troupe
