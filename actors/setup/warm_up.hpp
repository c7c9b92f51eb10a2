// Runs a short request on GPUs before the engine starts.
#pragma once

#include <vector>

#include "actors/weight_source.hpp"
#include "model/runner/model_runner.hpp"

namespace troupe {

/// CUDA and its libraries load each kernel at its first use, which would delay the first request. A
/// model that does not generate has no `draws`. Throws a SetupError if a step fails.
void warm_up(const std::vector<Ranks>& replicas, const RunnerOptions& sizes, bool draws);

}  // namespace troupe
