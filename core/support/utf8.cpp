#include "core/support/utf8.hpp"

#include <algorithm>
#include <array>

#include <utf8proc.h>

namespace troupe {
namespace {

using Status = Utf8Character::Status;

/// What a first byte promises. The limits on the second byte rule out overlong forms, surrogates
/// and anything past U+10FFFF.
struct Lead {
  std::size_t size = 0;  ///< 0 if no character starts with this byte.
  unsigned low = 0x80;
  unsigned high = 0xBF;
};

Lead read_lead(unsigned byte) {
  if (byte < 0xC2 || byte > 0xF4) return {};
  if (byte < 0xE0) return {2};
  if (byte < 0xF0) return {3, byte == 0xE0 ? 0xA0U : 0x80U, byte == 0xED ? 0x9FU : 0xBFU};
  return {4, byte == 0xF0 ? 0x90U : 0x80U, byte == 0xF4 ? 0x8FU : 0xBFU};
}

}  // namespace

Utf8Character first_character(std::string_view bytes) {
  constexpr char32_t replacement = 0xFFFD;
  const unsigned first = static_cast<unsigned char>(bytes.front());
  if (first < 0x80) return {Status::whole, 1, first};
  auto [size, low, high] = read_lead(first);
  if (size == 0) return {Status::invalid, 1, replacement};
  char32_t code_point = first & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Status::truncated, i, replacement};
    const unsigned byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {Status::invalid, i, replacement};
    code_point = code_point << 6 | (byte & 0x3F);
    low = 0x80;
    high = 0xBF;
  }
  return {Status::whole, size, code_point};
}

char32_t take_character(std::string_view& text) {
  const Utf8Character character = first_character(text);
  text.remove_prefix(character.size);
  return character.code_point;
}

std::string to_utf8(char32_t code_point) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code_point), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

Utf8Character last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && !starts_character(text[start])) --start;
  return first_character(text.substr(start));
}

std::size_t valid_utf8_prefix(std::string_view bytes) {
  std::size_t size = 0;
  while (size < bytes.size()) {
    const Utf8Character character = first_character(bytes.substr(size));
    if (character.status != Status::whole) break;
    size += character.size;
  }
  return size;
}

bool is_valid_utf8(std::string_view bytes) {
  return valid_utf8_prefix(bytes) == bytes.size();
}

std::string to_valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (true) {
    const std::size_t valid = valid_utf8_prefix(bytes);
    text += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    if (bytes.empty()) return text;
    text += replacement_character;
    bytes.remove_prefix(first_character(bytes).size);
  }
}

std::size_t count_characters(std::string_view text) {
  std::size_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(first_character(text).size);
  return count;
}

std::size_t count_character_starts(std::string_view bytes) {
  return std::ranges::count_if(bytes, starts_character);
}

std::string_view first_bytes(std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  while (max_bytes > 0 && !starts_character(text[max_bytes])) --max_bytes;
  return text.substr(0, max_bytes);
}

}  // namespace troupe
