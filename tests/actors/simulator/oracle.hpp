// What a simulated request must get, worked out with no engine. The checks throw.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tests/actors/rig.hpp"
#include "tests/actors/simulator/hazard.hpp"

namespace troupe::test {

struct ExpectedChoice {
  std::vector<TokenId> tokens;
  std::string text;
  std::optional<FinishReason> finish_reason;  ///< Unset if it was cut short.
  std::optional<Hazard> failure;              ///< Set where it ends as an error.
  std::vector<float> pooled;
};

std::string spell(const std::vector<TokenId>& tokens);
/// The only kind of grammar that `run_alone` knows: so many letters, whichever they are. If the
/// request allows only the token "xyz", there is no way on once fewer than three are left.
StructuredOutput letter_pattern(int length);
std::vector<TokenId> prompt_of(const Request& request, int choice);
bool is_too_long(const Request& request, const RigOptions& options);

/// A choice with no other beside it, cut short once it has `limit` tokens.
ExpectedChoice run_alone(const RigOptions& options, const Request& request, int choice,
                         int limit = std::numeric_limits<int>::max());

/// Each choice has the tokens, text, end, logprobs and vector that it would have alone, as far as
/// it came.
void check_outputs(const Client& client, const Request& request, const RigOptions& options);

/// No choice started while one that was queued before it, and is as important, still waited.
/// Under `fair` that holds for the first choices of one tenant's requests. The exception is that a
/// request which waits for another prompt, or for its adapter, may be overtaken. It counts those.
void check_turns(const std::vector<const Client*>& clients, const std::vector<Request>& requests,
                 const RigOptions& options, HazardCounts& hazards);

/// What holds of the gauges at any moment.
void check_gauges(const MetricsSnapshot& snapshot, const RigOptions& options);

}  // namespace troupe::test
