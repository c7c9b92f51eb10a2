// The named classes of a pattern, such as \w and \p{L}.
#pragma once

#include <optional>
#include <string_view>

#include "text/grammar/char_set.hpp"

namespace troupe::grammar {

/// Dialects differ: `é` is in Python's \w and in ECMAScript's \W. Only `sure` is generated, so the
/// text matches in both.
struct CharClass {
  CharSet sure;
  CharSet possible;

  static CharClass exactly(const CharSet& set) { return {set, set}; }
  CharClass negated() const { return {CharSet::all() - possible, CharSet::all() - sure}; }
};

/// By the letter after the backslash: one of `dDsSwW`.
std::optional<CharClass> shorthand_class(char32_t letter);

/// By the short name of a general category, such as `L` or `Nd`.
std::optional<CharSet> unicode_category(std::string_view name);

}  // namespace troupe::grammar
