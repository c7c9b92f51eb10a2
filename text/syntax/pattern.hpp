// The patterns of syntax.hpp: their parts, and how far a text matches one.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/syntax/syntax.hpp"

namespace troupe {

struct PatternPart {
  enum class Kind : std::uint8_t { text, space, name, id, number };

  Kind kind = Kind::text;
  std::string_view text;  ///< A view into the pattern.
};

std::vector<PatternPart> parts_of(std::string_view pattern);

/// The patterns that may start the arguments. They have no white space.
std::vector<std::string_view> starts_of(const ArgumentSyntax& arguments);

struct PatternMatch {
  enum class Extent : std::uint8_t { none, partial, whole };

  Extent extent = Extent::none;
  std::string_view name;
  std::string_view number;
};

/// White space may come between any two parts. A name ends at white space, at a bracket or where
/// the next part could begin, so there is only one way to match.
PatternMatch match_pattern(std::string_view pattern, std::string_view text);

/// The pattern without its white space, and with `number` for both `$number` and `$id`.
std::string fill_pattern(std::string_view pattern, std::string_view name = {},
                         std::string_view number = {});

/// Those that a bare key cannot hold.
std::string bytes_not_in_keys(const ArgumentSyntax& arguments);

/// Of a tool's name outside JSON.
inline constexpr std::size_t max_bare_name_bytes = 256;

}  // namespace troupe
