// `troupe bench engine`: what Troupe's own work costs, with a model that costs nothing.
#pragma once

#include <string>

namespace troupe::bench {

/// Each field is the flag of the same name.
struct EngineCostOptions {
  std::string model;  ///< Gives the config and the tokenizer.
  int streams = 256;
  int output_len = 512;
  int waiting = 10'000;
  int rounds = 3;
  std::string output_json;
};

/// Prints the report. Throws SetupError, or std::runtime_error if a request goes wrong.
void report_engine_cost(const EngineCostOptions& options);

}  // namespace troupe::bench
