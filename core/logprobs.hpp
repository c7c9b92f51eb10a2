// How likely a token was, and what else was.
#pragma once

#include <vector>

#include "core/ids.hpp"

namespace troupe {

struct Candidate {
  TokenId token = 0;
  float logprob = 0;

  bool operator==(const Candidate&) const = default;
};

inline constexpr float min_logprob = -9999;

/// From the raw logits, before any mask, penalty or temperature, unless a LogprobsMode says
/// otherwise. Finite, and at least `min_logprob`.
struct Logprobs {
  Candidate chosen;
  int rank = 0;                ///< Of the chosen token; the likeliest is 1.
  std::vector<Candidate> top;  ///< As listed, or else likeliest first and then by id.

  bool operator==(const Logprobs&) const = default;
};

}  // namespace troupe
