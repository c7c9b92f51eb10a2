// BERT's way from a word to tokens: the longest piece that fits, again and again.
#pragma once

#include <cstddef>
#include <string>

#include "text/tokenizing/word_model.hpp"

namespace troupe::tokenizing {

class WordPiece final : public WordModel {
 public:
  explicit WordPiece(const Spec& spec);

  /// A word that is too long, or has a part with no piece, is one unknown token.
  void encode(std::string_view word, std::vector<TokenId>& tokens) const override;
  const Vocabulary& vocabulary() const override { return vocabulary_; }

 private:
  /// False if it meets a part with no piece.
  bool append_pieces(std::string_view word, std::vector<TokenId>& tokens) const;

  Vocabulary vocabulary_;
  std::string prefix_;  ///< Of each piece but a word's first.
  std::size_t max_word_characters_;
  TokenId unknown_;
};

}  // namespace troupe::tokenizing
