#include "text/tokenizing/word_piece.hpp"

#include <optional>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"

namespace troupe::tokenizing {
namespace {

TokenId id_of_unknown_word(const Spec& name, const Vocabulary& vocabulary) {
  const std::optional<TokenId> id = vocabulary.find(name.string());
  if (!id) name.fail("is " + quote(name.string()) + ", which the vocabulary lacks");
  return *id;
}

}  // namespace

WordPiece::WordPiece(const Spec& spec)
    : vocabulary_(spec["vocab"]),
      prefix_(spec["continuing_subword_prefix"].string()),
      max_word_characters_(spec["max_input_chars_per_word"].index()),
      unknown_(id_of_unknown_word(spec["unk_token"], vocabulary_)) {}

void WordPiece::encode(std::string_view word, std::vector<TokenId>& tokens) const {
  const std::size_t start = tokens.size();
  if (count_character_starts(word) <= max_word_characters_ && append_pieces(word, tokens)) return;
  tokens.resize(start);
  tokens.push_back(unknown_);
}

bool WordPiece::append_pieces(std::string_view word, std::vector<TokenId>& tokens) const {
  std::string piece;
  for (std::string_view prefix; !word.empty(); prefix = prefix_) {
    piece.assign(prefix).append(first_bytes(word, vocabulary_.max_spelling_bytes()));
    std::optional<TokenId> id;
    while (piece.size() > prefix.size()) {
      id = vocabulary_.find(piece);
      if (id) break;
      piece.resize(piece.size() - last_character(piece).size);
    }
    if (!id) return false;
    tokens.push_back(*id);
    word.remove_prefix(piece.size() - prefix.size());
  }
  return true;
}

}  // namespace troupe::tokenizing
