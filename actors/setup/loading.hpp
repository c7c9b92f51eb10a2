// From options to a loaded model.
#pragma once

#include <memory>

#include "actors/engine_options.hpp"
#include "actors/engine_parts.hpp"
#include "actors/setup/runners.hpp"

namespace troupe {

class Engine;

/// Throws a SetupError that names the option or the file at fault.
EngineParts load_engine_parts(const EngineOptions& options, const DeviceSource& source);

/// An engine around parts that are already loaded.
std::unique_ptr<Engine> assemble_engine(const EngineOptions& options, EngineParts parts);

}  // namespace troupe
