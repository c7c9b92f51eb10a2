// The multiples of a fraction such as 0.01.
#pragma once

#include <optional>

#include "text/grammar/builder.hpp"
#include "text/grammar/json_numbers.hpp"

namespace troupe::grammar {

/// A number counts as a multiple if it is one in decimal, and dividing the two doubles gives an
/// integer too. Validators do one or the other: Python's refuses 0.07 as a multiple of 0.01.
struct DecimalStep {
  /// Unset if the step has too many digits.
  static std::optional<DecimalStep> of(double step);

  bool divides(double number) const;
  /// A rule for the multiples among `numbers`, which all lie in `range`. They have up to 11 digits
  /// before the point. After it, 4 digits may differ from 0, or 3 from 1,000 on, or 2 from 10,000.
  NodeId multiples_among(Builder& builder, NodeId numbers, const NumberRange& range) const;

  double value = 0;
  int units = 0;  ///< `value` is `units` / 10^`decimals`.
  int decimals = 0;
};

}  // namespace troupe::grammar
