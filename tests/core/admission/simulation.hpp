// The real scheduler on simulated time, with a device that ends each choice at a scripted length.
#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include "core/scheduler_config.hpp"
#include "core/time.hpp"

namespace troupe::test {

/// A step takes a fixed time, and more for each token in it. The defaults are near those of a model
/// of 135M parameters on two CPU cores.
struct StepCost {
  Duration fixed = std::chrono::milliseconds(9);
  Duration per_token = std::chrono::microseconds(1500);
};

struct SimulatedRequest {
  Duration not_before{};
  int prompt_tokens = 0;
  int max_tokens = 0;
  std::vector<int> lengths;  ///< For each choice, where the device draws the end token.
};

struct Scenario {
  SchedulerConfig config;
  StepCost cost;
  std::vector<SimulatedRequest> requests;  ///< Sent in this order.
  int max_in_flight = 0;                   ///< The next is sent once fewer are open; 0 is no limit.
};

struct Outcome {
  std::int64_t output_tokens = 0;
  std::int64_t recomputed_tokens = 0;
  Duration time{};
  std::vector<Duration> times_to_first_token;  ///< Of every choice, sorted.
  Duration longest_gap{};                      ///< Between two tokens of a choice.

  double tokens_per_second() const { return static_cast<double>(output_tokens) / to_seconds(time); }
  double p99_ttft_seconds() const {
    return to_seconds(times_to_first_token[(times_to_first_token.size() * 99 + 99) / 100 - 1]);
  }
};

Outcome simulate(const Scenario& scenario, AdmissionPolicy policy);

/// 64 requests at once, each of 8 prompt and 256 output tokens, with KV for 4,096 tokens.
Scenario thrash();

enum class Tail : std::uint8_t {
  lognormal,  ///< With a sigma of 1.
  pareto,     ///< With a shape of 1.5, so with no variance but for the context's limit.
  none,       ///< Uniform within 20% of the mean.
};

enum class Arrivals : std::uint8_t {
  at_once,
  clients,  ///< 64, each of which sends its next request when the last has ended.
  poisson,  ///< At 90% of the rate that the cache and the step cost allow.
};

/// Requests whose `max_tokens` is the rest of the context, and whose mean length shifts midway.
struct ShiftingLoad {
  Tail tail = Tail::lognormal;
  Arrivals arrivals = Arrivals::clients;
  double first_mean = 100;
  double second_mean = 400;
  int num_requests = 600;
  int max_prompt_tokens = 64;
  int n = 1;
  int kv_tokens = 4096;
  StepCost cost;
};

Scenario shifting_lengths(const ShiftingLoad& load, std::uint64_t seed);

}  // namespace troupe::test
