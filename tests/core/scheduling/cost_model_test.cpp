#include "core/scheduling/cost_model.hpp"

#include <numeric>

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

StepParts streams_at(int count, int position) {
  return StepParts(count, {.first_position = position, .num_rows = 1, .num_logits = 1});
}

StepParts chunk_at(int num_rows, int position) {
  return {{.first_position = position, .num_rows = num_rows, .is_prefill = true}};
}

Duration of_seconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

TEST_CASE("the cost model predicts steps that it has not seen, of a device that is linear") {
  const CostRates device{.step = 5e-3, .row = 1e-3, .logits = 4e-4, .pair = 4e-7, .position = 1e-6};
  CostModel model;
  for (const int position : {0, 500, 3000}) {
    for (const StepParts& parts : {streams_at(1, position), streams_at(12, position),
                                   chunk_at(10, position), chunk_at(200, position)})
      model.note(parts, of_seconds(device.of(parts)));
  }
  for (const StepParts& parts : {streams_at(3, 1000), streams_at(60, 100), chunk_at(512, 6000)})
    CHECK(model.rates().of(parts) == Approx(device.of(parts)).epsilon(0.03));
}

TEST_CASE("a small step keeps its cost through any number of large ones on another slope") {
  CostModel model;
  model.note(streams_at(1, 0), of_seconds(6e-3));  // Bound by memory, and the rest by arithmetic.
  for (int step = 0; step < 2000; ++step) {
    const int count = 8 << step % 4;
    model.note(streams_at(count, 20), of_seconds(count * 1.5e-3));
  }
  CHECK(model.rates().of(streams_at(1, 0)) == Approx(6e-3));
  CHECK(model.rates().of(streams_at(32, 20)) == Approx(48e-3));
}

TEST_CASE("a step in which the process was suspended makes its size at most ten times as dear") {
  const CostRates device{.step = 5e-3, .row = 1e-3};
  CostModel model;
  for (const int count : {1, 2, 16, 64})
    model.note(streams_at(count, 0), of_seconds(device.of(streams_at(count, 0))));
  model.note(streams_at(8, 0), of_seconds(140));
  CHECK(model.rates().of(streams_at(8, 0)) == Approx(10 * 13e-3).epsilon(0.05));
}

TEST_CASE("no rate is negative, even if the larger step was the faster") {
  CostModel model;
  model.note(streams_at(1, 0), of_seconds(0.5));
  model.note(chunk_at(100, 0), of_seconds(0.1));
  const CostRates& rates = model.rates();
  CHECK(std::min({rates.step, rates.row, rates.logits, rates.pair, rates.position}) >= 0);
}

TEST_CASE("a step's time is divided to the last tick, with or without rates") {
  const CostRates rates = GENERATE(CostRates{}, CostRates{.step = 1e-3, .row = 3e-4});
  const std::vector<Duration> shares = rates.divide(streams_at(7, 3), Duration(1'000'003));
  CHECK(std::accumulate(shares.begin(), shares.end(), Duration{}).count() == 1'000'003);
  CHECK(shares[0].count() == 1'000'003 / 7);
}

}  // namespace
}  // namespace troupe
