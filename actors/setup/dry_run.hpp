// Checks an engine's options without starting it.
#pragma once

#include "actors/engine_options.hpp"

namespace troupe {

/// Throws the SetupError that the engine would, as far as that is known without the weights. It
/// fetches a model's small files, but opens no stat file or socket and runs no command.
void check_engine_setup(const EngineOptions& options);

}  // namespace troupe
