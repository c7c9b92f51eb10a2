// What a round asks of a server.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace troupe::bench {

struct Workload {
  std::string name;
  int num_prompts = 0;
  std::optional<int> max_concurrency;  ///< Unset has no limit.
  std::optional<int> input_len;        ///< Random tokens. Unset where prompts come from a file.
  int output_len = 0;                  ///< Of each choice.
  int n = 1;
  std::optional<double> request_rate;  ///< Poisson arrivals a second. Unset sends all at once.
  bool ignore_eos = true;

  /// With one token of output, the time goes on the prompt.
  bool counts_prompt_tokens() const { return output_len == 1; }
};

inline std::vector<Workload> named_workloads() {
  return {{"single", 3, 1, 32, 128},
          {"prefill", 3, 1, 1024, 1},
          {"batch", 32, 32, 128, 128},
          {"parallel", 1, 1, 1024, 128, 16},
          {"thrash", 64, 64, 8, 256}};
}

}  // namespace troupe::bench
