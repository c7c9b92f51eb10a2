#include <cmath>

#include "model/config.hpp"
#include "tests/support/catch.hpp"
#include "tests/tools/bench/moments.hpp"
#include "tools/bench/results.hpp"

namespace troupe::bench {
namespace {

using test::contains;

TEST_CASE("percentiles lie between the nearest samples") {
  const Distribution five = distribution_of({50, 10, 100, 20, 30}).value();
  CHECK(five.mean == Approx(42));
  CHECK(five.p50 == Approx(30));
  CHECK(five.p90 == Approx(50 + 0.6 * 50));  // At place 0.9 * 4 = 3.6.
  CHECK(five.p99 == Approx(50 + 0.96 * 50));
  CHECK(five.max == 100);
  CHECK(median_of({4, 1}) == 2.5);
  CHECK(distribution_of({7})->p99 == 7);
  CHECK_FALSE(median_of({}));
}

TEST_CASE("a round's figures leave failed requests out, and count good ones") {
  const Workload workload{.num_prompts = 3, .input_len = 10, .output_len = 5, .n = 2};
  const std::vector<PlannedRequest> plan(3, {.output_len = 5});
  const Round round{{{"", at(0), at(100), at(500), 2, 10, 10, 0},
                     {"refused"},
                     {"", at(1000), at(1300), at(1500), 2, 10, 10, 0}},
                    4};
  const RoundFigures figures = figures_of(round, workload, plan, {});
  CHECK(figures.completed == 2);
  CHECK(figures.failed == 1);
  CHECK(figures.tokens_per_second == 20.0 / 4);
  CHECK_THAT(figures.latencies.ttft, Catch::Matchers::Approx(std::vector<double>{100, 300}));
  CHECK_THAT(figures.latencies.tpot, Catch::Matchers::Approx(std::vector{400.0 / 4, 200.0 / 4}));
  CHECK(figures.faults == std::map<std::string, int>{{"refused", 1}});

  const auto good = [&](const std::vector<std::string>& pairs) {
    return figures_of(round, workload, plan, parse_objectives(pairs)).good;
  };
  CHECK(good({"e2el:501"}) == 2);
  CHECK(good({"e2el:499.5"}) == 0);
  CHECK(good({"ttft:200"}) == 1);
  CHECK(good({"tpot:75"}) == 1);
  CHECK(good({"ttft:200", "tpot:75"}) == 0);
  const std::string bad = GENERATE("ttft", "ttft:", "ttft:2s", "ttft:-1", "ttft:nan", "itl:5");
  CHECK_THROWS_WITH(good({bad}), contains("--goodput takes"));
}

TEST_CASE("a wrong count or a cached prompt is a fault") {
  const auto [output, prompt, cached, fault] = GENERATE(table<int, int, int, std::string>({
      {5, 11, 2, ""},
      {4, 10, 0, "4 output tokens instead of 5"},
      {6, 10, 0, "6 output tokens instead of 5"},
      {5, 9, 0, "9 prompt tokens instead of 10"},
      {5, 12, 0, "12 prompt tokens instead of 10"},
      {5, 10, 3, "3 tokens of a fresh prompt came from a cache"},
  }));
  const std::vector<PlannedRequest> plan{{.output_len = 5}};
  const Round round{{{"", at(0), at(1), at(2), 1, output, prompt, cached}}, 1};
  const auto faults = figures_of(round, {.input_len = 10, .output_len = 5}, plan, {}).faults;
  CHECK((faults.empty() ? "" : faults.begin()->first) == fault);
}

TEST_CASE("servers are compared by their medians, unless a round had a fault") {
  const auto rounds = [](std::initializer_list<double> rates) {
    std::vector<RoundFigures> figures;
    for (const double rate : rates) figures.push_back({.seconds = 1, .tokens_per_second = rate});
    return figures;
  };
  WorkloadResults results{
      .rounds = {rounds({90, 30, 60}), rounds({20, 500, 40}), rounds({10, 10, 10})},
      .ceilings = {{{}, 100}, {{}, 40}, {{}, 200}}};
  results.rounds[2][1].faults["refused"] = 1;
  const std::vector<Summary> summaries = summarize(results);
  CHECK(summaries[0].tokens_per_second == 60);
  CHECK(summaries[0].share_of_ceiling == 0.75);  // Of 0.9, 0.75 and 0.3.
  CHECK(summaries[1].ratio == 1.5);
  CHECK_FALSE(summaries[2].is_valid);
  CHECK_FALSE(summaries[2].ratio);
  CHECK_FALSE(summaries[2].share_of_ceiling);
}

TEST_CASE("arrivals are a Poisson process, the same for each server of a round") {
  const Workload workload{.num_prompts = 4001, .input_len = 1, .output_len = 1, .request_rate = 50};
  const auto plan = plan_round(workload, {}, {}, 0);
  // The sum of 4,000 gaps has a mean of 80 s and a standard deviation of 1.26 s.
  CHECK(to_seconds(plan.back().arrival) == Approx(80).margin(5));
  int longer = 0;
  for (std::size_t i = 1; i < plan.size(); ++i)
    longer += to_seconds(plan[i].arrival - plan[i - 1].arrival) > 0.02 ? 1 : 0;
  CHECK(longer / 4000.0 == Approx(std::exp(-1)).margin(0.03));
  CHECK(plan_round(workload, {}, {}, 0).back().arrival == plan.back().arrival);
}

TEST_CASE("the ceilings of SmolLM2-135M are those worked out by hand") {
  const double bits = GENERATE(16.0, 8.5);
  const double products = bits == 16 ? 190e3 : 380e3;
  const Roofline roofline(parse_model_config(R"({
    "model_type": "llama", "vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536,
    "num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3,
    "max_position_embeddings": 8192, "tie_word_embeddings": true})"),
                          bits, 16);
  // In millions: the FLOPs of the layers, the head and a position; the bytes of the weights and
  // of a position. The machine reads 30,000 of them a second and computes 190,000 in attention.
  const double layers = 212.33664;
  const double head = 56.623104;
  const double attend = 0.06912;
  const double weights = (layers + head) * bits / 16;
  const double kv = 0.02304;
  const auto prompt = [&](double size) {
    return (size * layers + head) / products + size * attend * (size + 1) / 2 / 190e3;
  };
  const auto computed = [&](double context) {
    return (layers + head) / products + attend * context / 190e3;
  };
  const std::vector<double> expected{128 / (prompt(32) + 127 * (weights + 96 * kv) / 30e3),
                                     1024 / prompt(1024), 128 / (prompt(128) + 127 * computed(192)),
                                     16 * 128 / (prompt(1024) + 16 * 127 * computed(1088))};
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CHECK(roofline.tokens_per_second(named_workloads()[i], {{30e9}, 190e9, products * 1e6}) ==
          Approx(expected[i]));
  }
}

}  // namespace
}  // namespace troupe::bench
