#include "text/tokenizing/byte_spelling.hpp"

#include <array>
#include <charconv>

#include <fmt/format.h>

#include "core/support/utf8.hpp"

namespace troupe::tokenizing {
namespace {

/// A byte that is visible in Latin-1 stands for itself; the other 68 count up from U+0100.
struct Alphabet {
  std::array<char32_t, 256> character{};
  std::array<std::optional<char>, 256 + 68> byte{};

  constexpr Alphabet() {
    char32_t spare = 256;
    for (char32_t value = 0; value < 256; ++value) {
      const bool visible = (value > 0x20 && value < 0x7F) || (value > 0xA0 && value != 0xAD);
      character[value] = visible ? value : spare++;
      byte[character[value]] = static_cast<char>(value);
    }
  }
};

constexpr Alphabet alphabet;

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) spelling += to_utf8(alphabet.character[byte]);
  return spelling;
}

std::optional<std::string> from_byte_alphabet(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const char32_t code_point = take_character(spelling);
    if (code_point >= alphabet.byte.size() || !alphabet.byte[code_point]) return std::nullopt;
    bytes += *alphabet.byte[code_point];
  }
  return bytes;
}

std::string to_byte_token(unsigned char byte) {
  return fmt::format("<0x{:02X}>", byte);
}

std::optional<char> from_byte_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling[5] != '>')
    return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5])
    return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace troupe::tokenizing
