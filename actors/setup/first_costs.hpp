// Times a step of one row before the engine starts.
#pragma once

#include "core/scheduling/cost_model.hpp"
#include "model/runner/model_runner.hpp"

namespace troupe {

/// A server that is busy from its first second would otherwise never see what a stream costs alone.
/// `runner` is a replica's only rank, and has room for a sequence.
CostModel measure_first_costs(ModelRunner& runner, const ModelConfig& config);

}  // namespace troupe
