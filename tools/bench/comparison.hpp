// `troupe bench serve`: workloads on one server or several, in alternating rounds.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/bench/http_client.hpp"
#include "tools/bench/plan.hpp"
#include "tools/bench/roofline.hpp"

namespace troupe::bench {

/// Each field is the flag of the same name. Those of a workload replace its own where set.
struct ComparisonOptions {
  std::vector<std::string> servers{"http://127.0.0.1:8000"};
  std::string model;
  ClientOptions client;

  std::vector<std::string> workloads;
  std::optional<int> num_prompts;
  std::optional<int> max_concurrency;
  std::optional<int> input_len;
  std::optional<int> output_len;
  std::optional<int> n;
  std::optional<double> request_rate;
  bool ignore_eos = true;
  std::string prompt_file;
  bool chat = false;
  RequestSource source;

  int rounds = 3;
  std::vector<std::string> goodput;
  CeilingOptions ceilings;  ///< Measured if it names a model.
  std::string output_json;
};

/// Prints the report, and returns whether every round was free of faults and was saved.
/// Throws SetupError.
bool compare_servers(ComparisonOptions options);

}  // namespace troupe::bench
