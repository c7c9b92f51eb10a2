// Times whole steps of a Llama with random bf16 weights, on the first GPU.
#pragma once

#include "model/config.hpp"
#include "tests/gpu/benchmark/report.hpp"

namespace troupe::test {

void time_steps(const ModelConfig& config, bool is_tiny, Report& report);

}  // namespace troupe::test
