// What a round asks of a server.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/bench/edit_prompt.hpp"

namespace troupe::bench {

struct Workload {
  std::string name;
  int num_prompts = 0;
  std::optional<int> max_concurrency;  ///< Unset has no limit.
  std::optional<int> input_len;        ///< Random tokens. Unset for a text, or a file's prompts.
  int output_len = 0;                  ///< Of each choice.
  int n = 1;
  std::optional<double> request_rate;  ///< Poisson arrivals a second. Unset sends all at once.
  bool ignore_eos = true;
  std::string_view text;  ///< Unless empty, every request's prompt, at temperature 0.
  /// Random prompts lead to loops, which are guessed too well to say anything of real text.
  bool speculates = false;

  /// With one token of output, the time goes on the prompt.
  bool counts_prompt_tokens() const { return output_len == 1; }
};

inline std::vector<Workload> named_workloads() {
  return {{"single", 3, 1, 32, 128},
          {"prefill", 3, 1, 1024, 1},
          {"batch", 32, 32, 128, 128},
          {"parallel", 1, 1, 1024, 128, 16},
          {"thrash", 64, 64, 8, 256},
          {.name = "edit",
           .num_prompts = 1,
           .max_concurrency = 1,
           .output_len = 300,
           .text = edit_prompt,
           .speculates = true}};
}

}  // namespace troupe::bench
