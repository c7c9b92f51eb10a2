// A literal or a regular expression of a tokenizer.json, and the walk over its matches.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "text/tokenizing/spec.hpp"

namespace troupe::tokenizing {

/// The files are written for Oniguruma. This runs them on PCRE2, and refuses syntax that the two
/// read differently.
class Pattern {
 public:
  using OnMatch = std::function<void(std::size_t begin, std::size_t end)>;

  /// From {"String": ...} or {"Regex": ...}.
  static Pattern read(const Spec& spec);
  static Pattern literal(std::string_view text);
  static Pattern regex(std::string_view expression);

  /// Left to right, without overlaps. `text` must be valid UTF-8. Throws RequestError at a limit
  /// of the engine.
  void for_each_match(std::string_view text, const OnMatch& on_match) const;

  std::string replace(std::string_view text, std::string_view replacement) const;

  /// No match takes up fewer.
  std::size_t min_bytes() const;

 private:
  class Regex;

  std::string literal_;
  std::shared_ptr<const Regex> regex_;
};

}  // namespace troupe::tokenizing
