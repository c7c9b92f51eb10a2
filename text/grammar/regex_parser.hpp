// Reads a pattern in the syntax that ECMAScript and Python share.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/grammar/builder.hpp"

namespace troupe::grammar {

struct Regex {
  enum class Kind : std::uint8_t { character, sequence, alternatives, repetition, start, end };

  Kind kind = Kind::sequence;
  int set = 0;   ///< Of a character, in the builder.
  Bounds count;  ///< Of a repetition.
  std::vector<Regex> parts;
};

/// Throws GrammarError, which names the fault or the feature, and its place.
Regex parse_regex(Builder& builder, std::string_view pattern);

}  // namespace troupe::grammar
