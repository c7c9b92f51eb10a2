// Compares forecast admission with optimistic admission on simulated time, for the table of
// docs/scheduling.md. Usage: admission_benchmark [SEEDS [FIRST_SEED]]
#include <algorithm>
#include <ctime>
#include <numeric>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "tests/core/admission/simulation.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

/// For each seed, forecast's figure over optimistic's.
struct Ratios {
  std::vector<double> recomputed;
  std::vector<double> throughput;
  std::vector<double> p99_ttft;
  std::vector<double> longest_gap;

  void add(const Scenario& scenario) {
    const Outcome forecast = simulate(scenario, AdmissionPolicy::forecast);
    const Outcome optimistic = simulate(scenario, AdmissionPolicy::optimistic);
    // One more each, so that none against none is a tie.
    recomputed.push_back(static_cast<double>(forecast.recomputed_tokens + 1) /
                         static_cast<double>(optimistic.recomputed_tokens + 1));
    throughput.push_back(forecast.tokens_per_second() / optimistic.tokens_per_second());
    p99_ttft.push_back(forecast.p99_ttft_seconds() / optimistic.p99_ttft_seconds());
    longest_gap.push_back(to_seconds(forecast.longest_gap) / to_seconds(optimistic.longest_gap));
  }
};

std::string cell(const std::vector<double>& ratios, double worst) {
  const double mean =
      std::reduce(ratios.begin(), ratios.end()) / static_cast<double>(ratios.size());
  return ratios.size() == 1 ? fmt::format("{:.2f}", mean)
                            : fmt::format("{:.2f} ({:.2f})", mean, worst);
}

void print_row(const std::string& name, const Ratios& ratios) {
  fmt::print("| {} | {} | {} | {} | {} |\n", name,
             cell(ratios.recomputed, std::ranges::max(ratios.recomputed)),
             cell(ratios.throughput, std::ranges::min(ratios.throughput)),
             cell(ratios.p99_ttft, std::ranges::max(ratios.p99_ttft)),
             cell(ratios.longest_gap, std::ranges::max(ratios.longest_gap)));
}

void print_table(int num_seeds, int first_seed) {
  const StepCost cheap_tokens{.fixed = 10ms, .per_token = 50us};
  const std::vector<std::pair<std::string, ShiftingLoad>> loads{
      {"64 clients, log-normal, 100 → 400", {}},
      {"64 clients, log-normal, 400 → 100", {.first_mean = 400, .second_mean = 100}},
      {"64 clients, log-normal, 30 → 120", {.first_mean = 30, .second_mean = 120}},
      {"64 clients, Pareto, 100 → 400", {.tail = Tail::pareto}},
      {"64 clients, Pareto, 400 → 100",
       {.tail = Tail::pareto, .first_mean = 400, .second_mean = 100}},
      {"64 clients, uniform ±20%, 100 → 400", {.tail = Tail::none}},
      {"64 clients, prompts to 1,024, KV 16,384", {.max_prompt_tokens = 1024, .kv_tokens = 16384}},
      {"64 clients, n = 4, KV 16,384", {.num_requests = 300, .n = 4, .kv_tokens = 16384}},
      {"All at once, log-normal", {.arrivals = Arrivals::at_once}},
      {"Poisson, log-normal", {.arrivals = Arrivals::poisson}},
      {"Poisson, Pareto, 400 → 100",
       {.tail = Tail::pareto,
        .arrivals = Arrivals::poisson,
        .first_mean = 400,
        .second_mean = 100}},
      {"64 clients, cheap tokens", {.cost = cheap_tokens}},
      {"Poisson, cheap tokens", {.arrivals = Arrivals::poisson, .cost = cheap_tokens}},
  };
  fmt::print(
      "| Load | Recomputed | Throughput | p99 TTFT | Longest gap |\n|---|---|---|---|---|\n");
  for (const auto& [name, cost] :
       {std::pair{"`thrash`", StepCost{}}, std::pair{"`thrash`, cheap tokens", cheap_tokens}}) {
    Scenario scenario = thrash();
    scenario.cost = cost;
    Ratios ratios;
    ratios.add(scenario);
    print_row(name, ratios);
  }
  for (const auto& [name, load] : loads) {
    Ratios ratios;
    for (int seed = 0; seed < num_seeds; ++seed)
      ratios.add(shifting_lengths(load, first_seed + seed));
    print_row(name, ratios);
  }
}

/// The same work twice, so that only the length of the queue differs.
void print_planning_cost() {
  const SimulatedRequest request{.prompt_tokens = 8, .max_tokens = 64, .lengths = {48}};
  Scenario scenario{.config = thrash().config, .requests = std::vector(30'000, request)};
  for (const int num_clients : {200, 10'000}) {
    scenario.max_in_flight = num_clients;
    const std::clock_t start = std::clock();
    const Outcome outcome = simulate(scenario, AdmissionPolicy::forecast);
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    fmt::print("\nWith {} requests open, simulating a token takes {:.0f} ns of CPU time.\n",
               num_clients, seconds * 1e9 / static_cast<double>(outcome.output_tokens));
  }
}

}  // namespace
}  // namespace troupe::test

int main(int argc, char** argv) try {
  troupe::test::print_table(std::max(1, argc > 1 ? std::stoi(argv[1]) : 10),
                            argc > 2 ? std::stoi(argv[2]) : 0);
  troupe::test::print_planning_cost();
} catch (const std::exception& error) {
  fmt::print(stderr, "admission_benchmark [SEEDS [FIRST_SEED]]: {}\n", error.what());
  return 1;
}
