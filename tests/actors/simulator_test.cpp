// The first seeds of the simulator. The `simulate` program runs any others.
#include "tests/actors/simulator/simulator.hpp"

#include <set>

#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("simulated seeds pass, and between them meet every hazard") {
  HazardCounts total{};
  for (int seed = 0; seed < 500; ++seed) {
    const SeedResult result = run_seed(seed);
    INFO("simulate --trace " << seed);
    CHECK(result.failure == "");  // NOLINT(readability-container-size-empty): so that it is shown.
    total += result.hazards;
  }
  for (std::size_t hazard = 0; hazard < hazard_names.size(); ++hazard) {
    INFO(hazard_names[hazard]);
    CHECK(total.counts[hazard] >= 3);
  }
}

TEST_CASE("a seed replays turn for turn, whatever ran before it, and no two seeds run alike") {
  constexpr int num_seeds = 40;
  std::vector<std::string> traces(num_seeds);
  for (int seed = 0; seed < num_seeds; ++seed) traces[seed] = run_seed(seed, Tracing::on).trace;
  CHECK(std::set(traces.begin(), traces.end()).size() == num_seeds);
  for (int seed = num_seeds - 1; seed >= 0; --seed)
    CHECK(run_seed(seed, Tracing::on).trace == traces[seed]);
}

}  // namespace
}  // namespace troupe::test
