#include "api/openai/text_offsets.hpp"

#include <algorithm>
#include <optional>

#include "core/support/utf8.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

struct Piece {
  std::string_view whole;
  std::string_view bare;  ///< Without what the tokenizer may have added.
};

Piece piece_of(TokenId token, const Tokenizer& tokenizer) {
  const std::string_view bytes = tokenizer.token_bytes(token);
  return {bytes, tokenizer.is_special(token) ? "" : bytes.substr(bytes.starts_with(' ') ? 1 : 0)};
}

/// The bytes that a piece takes at the start of `text`. Where it fits both ways, as the first of
/// two `<s>` does before "<s>Hi", the next token decides.
std::optional<std::size_t> match(std::string_view text, Piece piece, std::string_view next) {
  const auto leads_on = [&](std::string_view bytes) {
    return text.starts_with(bytes) && text.substr(bytes.size()).starts_with(next);
  };
  if (leads_on(piece.whole)) return piece.whole.size();
  if (leads_on(piece.bare)) return piece.bare.size();
  if (text.starts_with(piece.whole)) return piece.whole.size();
  if (!piece.bare.empty() && text.starts_with(piece.bare)) return piece.bare.size();
  return std::nullopt;
}

std::size_t size_of_characters(std::string_view text, std::size_t count) {
  const auto* end =
      std::ranges::find_if(text, [&](char byte) { return starts_character(byte) && count-- == 0; });
  return end - text.begin();
}

}  // namespace

std::vector<std::size_t> text_offsets(std::string_view text, std::span<const TokenId> tokens,
                                      const Tokenizer& tokenizer) {
  std::vector<std::size_t> offsets;
  offsets.reserve(tokens.size());
  std::size_t offset = 0;
  const auto skip = [&](std::size_t size) {
    offset += count_character_starts(text.substr(0, size));
    text.remove_prefix(size);
  };
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Piece piece = piece_of(tokens[i], tokenizer);
    const std::string_view next = i + 1 < tokens.size() ? tokenizer.token_bytes(tokens[i + 1]) : "";
    std::optional<std::size_t> size = match(text, piece, next);
    if (!size && i > 0) {  // An added token may swallow the white space beside it.
      skip(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
      size = match(text, piece, next);
    }
    offsets.push_back(offset);
    skip(size ? *size : size_of_characters(text, count_character_starts(piece.bare)));
  }
  return offsets;
}

}  // namespace troupe
