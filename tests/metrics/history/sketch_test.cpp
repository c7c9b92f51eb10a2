#include "metrics/history/sketch.hpp"

#include <algorithm>
#include <random>

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

TEST_CASE("every percentile of a sum of sketches is within 1% of the sorted samples'") {
  const int count = GENERATE(1, 2, 100, 10'000);
  std::mt19937 random(count);
  std::uniform_real_distribution<double> exponent(3, 12.5);  // 1 µs to nearly an hour.
  std::vector<Duration> samples;
  std::array<Sketch, 7> parts;
  for (int i = 0; i < count; ++i) {
    samples.emplace_back(std::llround(std::pow(10, exponent(random))));
    parts[i % parts.size()].add(samples.back());
  }
  Sketch sum;
  for (const Sketch& part : parts) sum += part;
  std::ranges::sort(samples);

  CHECK(sum.count() == count);
  CHECK(sum.max() == samples.back());
  for (int percent = 1; percent <= 100; ++percent) {
    const Duration exact = samples[(percent * count + 99) / 100 - 1];
    const Duration found = sum.quantile(percent / 100.0);
    REQUIRE(std::chrono::abs(found - exact) * 100 <= exact);
    REQUIRE(found <= sum.max());
  }
}

TEST_CASE("equal samples give their own value, wherever it lies in its bin") {
  for (Duration value = 100ms; value < 102ms; value += 100us) {
    Sketch sketch;
    sketch.add(value, 1000);
    CHECK(sketch.quantile(0.5) == value);
    CHECK(sketch.mean() == value);
  }
}

TEST_CASE("samples of zero count, and no samples give zero") {
  Sketch sketch;
  CHECK(sketch.quantile(0.5) == 0s);
  sketch.add(0s, 3);
  sketch.add(8s);
  CHECK(sketch.quantile(0.75) == 0s);
  CHECK(sketch.quantile(0.76) == 8s);
  CHECK(sketch.mean() == 2s);
}

}  // namespace
}  // namespace troupe
