// Checking, repairing and stepping through UTF-8.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace troupe {

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

/// The first character of some bytes, or what stands in its place.
struct Utf8Character {
  enum class Status : std::uint8_t {
    whole,
    truncated,  ///< The bytes ran out, and more of them could still complete it.
    invalid,
  };

  Status status = Status::invalid;
  std::size_t size = 0;     ///< In bytes, at least 1. If not whole, what one U+FFFD replaces.
  char32_t code_point = 0;  ///< U+FFFD if not whole.
};

/// False for the bytes that continue one.
constexpr bool starts_character(char byte) {
  return (byte & 0xC0) != 0x80;
}

/// `bytes` must not be empty.
Utf8Character first_character(std::string_view bytes);

/// Removes the first character, which must exist.
char32_t take_character(std::string_view& text);

std::string to_utf8(char32_t code_point);

/// `text` must be valid and not empty.
Utf8Character last_character(std::string_view text);

/// The length in bytes of the longest valid prefix.
std::size_t valid_utf8_prefix(std::string_view bytes);

bool is_valid_utf8(std::string_view bytes);

/// Puts U+FFFD for what is invalid, as Python's errors="replace" does.
std::string to_valid_utf8(std::string_view bytes);

/// Code points, after to_valid_utf8: what Python's len() would say.
std::size_t count_characters(std::string_view text);

/// Counts a character where it starts, so one that is split over two pieces counts once. On valid
/// text it is a quicker count_characters.
std::size_t count_character_starts(std::string_view bytes);

/// The longest start of `text` that has at most `max_bytes` and splits no character.
std::string_view first_bytes(std::string_view text, std::size_t max_bytes);

}  // namespace troupe
