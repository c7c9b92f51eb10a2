// The forecast's parts, and what it is claimed to gain over optimistic admission.
#include "core/admission/kv_peak.hpp"
#include "core/admission/length_predictor.hpp"
#include "core/admission/stagger.hpp"
#include "tests/core/admission/simulation.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

RecentLengths ended_at(std::initializer_list<int> lengths) {
  RecentLengths recent;
  for (const int length : lengths) recent.add({length, true});
  return recent;
}

TEST_CASE("a prediction is a quantile of the recent lengths that an output has not yet passed") {
  const LengthPredictor predictor(ended_at({40, 10, 30, 20}), {});
  CHECK(predictor.predict(1, 0.2) == 10);
  CHECK(predictor.predict(1, 0.6) == 30);
  CHECK(predictor.predict(30, 0.4) == 30);
  CHECK(predictor.predict(30, 0.6) == 40);
  CHECK(predictor.predict(31, 0.1) == 40);
}

TEST_CASE("past all that was seen, the prediction is 256 or twice the length so far") {
  const LengthPredictor predictor(GENERATE(RecentLengths(), ended_at({10})), {});
  CHECK(predictor.predict(11, 0.1) == 256);
  CHECK(predictor.predict(300, 0.1) == 600);
}

TEST_CASE("outputs that are running or were cut off count only as far as they got") {
  RecentLengths recent = ended_at({10, 30});
  recent.add({5, false});
  recent.add({20, false});
  // One of the four that reached 10 ended there, and one of the two that reached 30.
  const LengthPredictor predictor(recent, {{.num_tokens = 500}});
  CHECK(predictor.predict(1, 0.24) == 10);
  CHECK(predictor.predict(1, 0.26) == 30);
  CHECK(predictor.predict(1, 0.62) == 30);
  CHECK(predictor.predict(1, 0.63) == 500);
}

TEST_CASE("old lengths are forgotten") {
  RecentLengths recent = ended_at({5, 900});
  for (int i = 0; i < RecentLengths::capacity; ++i) recent.add({50, true});
  CHECK(LengthPredictor(recent, {}).predict(1, 0.0001) == 50);
  CHECK(LengthPredictor(recent, {}).predict(1, 0.9999) == 50);
}

TEST_CASE("the peak is the largest total at any end, with a shared block held by the last owner") {
  const std::vector<BlockId> first{0, 1};
  const std::vector<BlockId> second{0, 2};
  // At step 8 they have 2 + 2 + 3 - 2 blocks; at step 40, 4 + 5 - 1; at step 60, 5.
  const std::vector<KvDemand> demands{{.life = {19, 20, 28}, .last_step = 8, .table = first},
                                      {.life = {16, 17, 77}, .last_step = 60, .table = second},
                                      {.life = {24, 25, 65}, .last_step = 40, .num_borrowed = 1}};
  const CacheLayout layout({.max_num_batched_tokens = 256});
  CHECK(KvPeak(8, layout).fits(demands, 60));
  CHECK(!KvPeak(7, layout).fits(demands, 60));
  CHECK(KvPeak(5, layout).fits(demands, 8));
  CHECK(!KvPeak(4, layout).fits(demands, 8));
}

TEST_CASE("starts are spaced out only where that ends the backlog sooner") {
  SchedulerConfig config{.num_blocks = 256, .max_num_seqs = 256};
  const CacheLayout layout(config);
  // 15 fit at their peak of 17 blocks, and 28.4 at their mean of 9: one for every 9 steps.
  CHECK(stagger_steps({64, 8, 256}, config, layout) == 9);
  CHECK(stagger_steps({15, 8, 256}, config, layout) == 0);
  // Long prompts hardly grow: 3 fit, so 6 take 256 steps together, and 5 x 33.5 + 128 spaced out.
  CHECK(stagger_steps({6, 1000, 128}, config, layout) == 0);
  config.max_num_seqs = 15;
  CHECK(stagger_steps({64, 8, 256}, config, layout) == 0);
}

TEST_CASE("spaced out, thrash takes 63 gaps and one choice's steps rather than five rounds") {
  Scenario scenario = thrash();
  scenario.cost = {.fixed = std::chrono::seconds(1), .per_token = {}};
  CHECK(to_seconds(simulate(scenario, AdmissionPolicy::forecast).time) ==
        Approx(63 * 9 + 256).epsilon(0.05));
}

TEST_CASE("on thrash, the forecast recomputes nothing and is no slower") {
  const Outcome forecast = simulate(thrash(), AdmissionPolicy::forecast);
  const Outcome optimistic = simulate(thrash(), AdmissionPolicy::optimistic);
  CHECK(forecast.output_tokens == 64 * 256);
  CHECK(forecast.recomputed_tokens == 0);
  CHECK(optimistic.recomputed_tokens > 4096);
  CHECK(forecast.tokens_per_second() >= optimistic.tokens_per_second());
}

TEST_CASE("from cold, on heavy tails that shift, the forecast recomputes less and costs little",
          "[long]") {
  const ShiftingLoad load = GENERATE(ShiftingLoad{}, ShiftingLoad{.tail = Tail::pareto},
                                     ShiftingLoad{.first_mean = 400, .second_mean = 100},
                                     ShiftingLoad{.arrivals = Arrivals::poisson});
  constexpr int num_seeds = 5;
  double mean_ttft_ratio = 0;  // One run's p99 is its seventh longest wait, which is noisy.
  for (int seed = 0; seed < num_seeds; ++seed) {
    INFO("seed " << seed);
    const Scenario scenario = shifting_lengths(load, seed);
    const Outcome forecast = simulate(scenario, AdmissionPolicy::forecast);
    const Outcome optimistic = simulate(scenario, AdmissionPolicy::optimistic);
    CHECK(forecast.output_tokens == optimistic.output_tokens);
    CHECK(forecast.recomputed_tokens < optimistic.recomputed_tokens);
    CHECK(forecast.tokens_per_second() >= 0.97 * optimistic.tokens_per_second());
    mean_ttft_ratio += forecast.p99_ttft_seconds() / optimistic.p99_ttft_seconds() / num_seeds;
  }
  CHECK(mean_ttft_ratio <= 1.1);
}

}  // namespace
}  // namespace troupe::test
