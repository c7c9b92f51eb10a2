// Python's view of text: characters rather than bytes, and Unicode's spaces and cases.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.hpp"

namespace troupe::jinja {

inline constexpr std::size_t npos = std::string_view::npos;

enum class Side : std::uint8_t { left, right, both };
enum class Casing : std::uint8_t {
  lower,
  upper,
  capitalized,
  title,        ///< `str.title`: a word starts after anything that has no case.
  spaced_title  ///< The `title` filter: a word starts after a space, a hyphen or a bracket.
};

bool is_space(char32_t character);
bool is_letter(char32_t character);
bool is_digit(char32_t character);
bool is_printable(char32_t character);
/// Some character has a case, and every such character has this one: lower or upper.
bool has_casing(Heap& heap, std::string_view text, Casing casing);

std::int64_t character_count(Heap& heap, std::string_view text);
/// What follows the first `count` characters.
std::string_view skip_characters(Heap& heap, std::string_view text, std::int64_t count);

std::string_view strip_space(std::string_view text, Side side);
/// Strips white space where `characters` is absent.
std::string_view strip(Heap& heap, std::string_view text, Side side,
                       std::optional<std::string_view> characters);

/// The byte offset of the first match from that side, or npos.
std::size_t search(Heap& heap, std::string_view text, std::string_view part, Side from);
/// Splits at white space where `separator` is absent. A negative `max_splits` is no limit.
Sequence split(Heap& heap, std::string_view text, std::optional<std::string_view> separator,
               std::int64_t max_splits, Side from);
Sequence split_lines(Heap& heap, std::string_view text, bool keep_ends);
/// A negative `max_count` is no limit.
std::string_view replace(Heap& heap, std::string_view text, std::string_view old_part,
                         std::string_view new_part, std::int64_t max_count);
std::string_view repeat(Heap& heap, std::string_view text, std::int64_t count);
std::string_view change_case(Heap& heap, std::string_view text, Casing casing);
/// Escapes for HTML, unless `string` is markup already.
String escape(Heap& heap, const String& string);

}  // namespace troupe::jinja
