// Runs the real actors through a workload and faults, one message at a time. The seed picks the
// settings, the requests, the faults, and which actor goes next.
#pragma once

#include <cstdint>
#include <string>

#include "tests/actors/simulator/hazard.hpp"

namespace troupe::test {

struct SeedResult {
  std::string failure;  ///< The first check that failed. Empty for a pass.
  HazardCounts hazards;
  std::string trace;  ///< The settings, every event and turn, and what each client got.
};

enum class Tracing : std::uint8_t { off, on };

SeedResult run_seed(std::uint64_t seed, Tracing tracing = Tracing::off);

}  // namespace troupe::test
