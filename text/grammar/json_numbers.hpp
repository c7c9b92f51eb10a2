// The JSON numbers in a range.
#pragma once

#include <limits>

#include "text/grammar/builder.hpp"

namespace troupe::grammar {

/// A long double holds every 64-bit integer and every double exactly.
struct NumberRange {
  long double min = -std::numeric_limits<long double>::infinity();
  long double max = std::numeric_limits<long double>::infinity();

  /// Each narrows the range, and never widens it.
  void raise_min(long double bound, bool is_exclusive);
  void lower_max(long double bound, bool is_exclusive);
  bool contains(long double number) const { return number >= min && number <= max; }
};

// Each gives a rule. Digits are limited, so that generation cannot loop on them.

NodeId json_integers(Builder& builder, const NumberRange& range, int multiple_of = 1);
/// They are in the range when read as doubles, too.
NodeId json_numbers(Builder& builder, const NumberRange& range);
/// Those of `numbers` that `units` / 10^`decimals` divides. They must have no exponent, and only
/// zeros after that many decimals.
NodeId multiples(Builder& builder, NodeId numbers, int units, int decimals = 0);

}  // namespace troupe::grammar
