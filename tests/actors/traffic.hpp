// Clients that send the rig a steady load, with outputs whose lengths the engine cannot know.
#pragma once

#include <cmath>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "tests/actors/rig.hpp"

namespace troupe::test {

/// Ends an output where the context has the length that its first three letters spell.
inline TokenId end_as_spelled(const std::vector<TokenId>& context, float /*uniform*/) {
  const int length = (context[0] * num_letters + context[1]) * num_letters + context[2];
  return std::ssize(context) + 1 >= length ? end_token : 0;
}

/// Steps of 9 ms and 1.5 ms a token, like those of a small model on a CPU.
inline RigOptions cpu_like(int max_num_seqs) {
  return {.num_blocks = 20'000,
          .max_num_seqs = max_num_seqs,
          .max_num_batched_tokens = 512,
          .queue = {.max_choices = 100'000, .max_prompt_tokens = 100'000'000},
          .script = end_as_spelled,
          .step_time = 9ms,
          .row_time = 1500us,
          .pacing = Pacing{},
          .policy = SchedulingPolicy::fair};
}

/// What one tenant's requests are like.
struct Habit {
  std::string tenant;
  double weight = 1;
  int prompt_tokens = 8;
  int mean_output = 30;
  double sigma = 0;  ///< Of the log-normal lengths of the outputs.
  int max_tokens = 700;
  int n = 1;
};

/// The standard's distributions differ from one library to the next; its engines do not.
class Customer {
 public:
  Customer(Habit habit, std::uint64_t seed) : habit_(std::move(habit)), random_(seed) {}

  double exponential() { return -std::log(uniform()); }

  Request request() {
    const double normal = std::sqrt(2 * exponential()) * std::cos(2 * std::numbers::pi * uniform());
    const double factor = std::exp(habit_.sigma * (normal - habit_.sigma / 2));
    const int length =
        habit_.prompt_tokens + static_cast<int>(std::ceil(habit_.mean_output * factor));
    std::vector<TokenId> prompt{length / (num_letters * num_letters),
                                length / num_letters % num_letters, length % num_letters};
    while (std::ssize(prompt) < habit_.prompt_tokens)
      prompt.push_back(static_cast<TokenId>(random_() % num_letters));
    Request request = request_for(std::move(prompt), habit_.max_tokens, habit_.n);
    request.tenant = habit_.tenant;
    request.tenant_weight = habit_.weight;
    return request;
  }

 private:
  double uniform() { return (static_cast<double>(random_() >> 11) + 0.5) * 0x1p-53; }

  Habit habit_;
  std::mt19937_64 random_;
};

}  // namespace troupe::test
