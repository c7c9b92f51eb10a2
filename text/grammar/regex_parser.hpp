// Reads a pattern in the syntax that ECMAScript and Python share.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/grammar/builder.hpp"

namespace troupe::grammar {

struct Regex {
  enum class Kind : std::uint8_t {
    character,
    sequence,
    alternatives,
    repetition,
    start,
    end,
    ahead,
    not_ahead
  };

  Kind kind = Kind::sequence;
  int set = 0;   ///< Of a character, in the builder.
  Bounds count;  ///< Of a repetition.
  std::vector<Regex> parts;
};

/// Which texts count as a match, where the two languages disagree.
enum class Reading : std::uint8_t {
  sure,      ///< Those that match in both.
  possible,  ///< Those that match in either.
};

/// Throws GrammarError, which names the fault or the feature, and its place.
Regex parse_regex(Builder& builder, std::string_view pattern, Reading reading);

}  // namespace troupe::grammar
