// What became of one request.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/time.hpp"

namespace troupe::bench {

struct Outcome {
  std::string error;  ///< Unless empty, the rest means nothing.
  TimePoint start;
  TimePoint first_token;  ///< Of any choice.
  TimePoint end;          ///< When the last choice ended.
  int num_choices = 0;
  std::int64_t output_tokens = 0;             ///< Of all choices.
  std::optional<std::int64_t> prompt_tokens;  ///< Unset if the server does not say, as is the next.
  std::optional<std::int64_t> cached_tokens;
  std::vector<double> gaps_ms;                  ///< Between the chunks of each choice.
  std::optional<std::int64_t> accepted_drafts;  ///< Only llama-server says.
};

}  // namespace troupe::bench
