// SentencePiece's way from a word to tokens: the series of pieces with the highest total score.
#pragma once

#include <cstddef>
#include <cstdint>

#include "text/tokenizing/word_model.hpp"

namespace troupe::tokenizing {

class Unigram final : public WordModel {
 public:
  explicit Unigram(const Spec& spec);

  /// A run of characters that have no piece is one unknown token.
  void encode(std::string_view word, std::vector<TokenId>& tokens) const override;
  const Vocabulary& vocabulary() const override { return vocabulary_; }

 private:
  /// The best way to spell a word up to some byte, by its last piece.
  struct Path {
    double score = 0;
    TokenId token = 0;
    std::uint32_t num_bytes = 0;  ///< 0 until a way is found.
  };

  /// One for each byte of the word, and one for its end.
  std::vector<Path> best_paths(std::string_view word) const;

  Vocabulary vocabulary_;
  std::vector<double> scores_;  ///< By id: the logarithm of a probability.
  TokenId unknown_;
  double unknown_score_ = 0;
};

}  // namespace troupe::tokenizing
