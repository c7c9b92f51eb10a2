// The third stage of encoding: turns one word into tokens.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "core/ids.hpp"
#include "text/tokenizing/spec.hpp"
#include "text/tokenizing/vocabulary.hpp"

namespace troupe::tokenizing {

enum class WordModelKind : std::uint8_t { bpe, word_piece, unigram };

class WordModel {
 public:
  virtual ~WordModel() = default;

  /// Appends to `tokens`.
  virtual void encode(std::string_view word, std::vector<TokenId>& tokens) const = 0;
  virtual const Vocabulary& vocabulary() const = 0;
};

/// Each takes the "model" of a tokenizer.json, and throws SetupError.
WordModelKind word_model_kind(const Spec& model);
std::unique_ptr<const WordModel> read_word_model(const Spec& model);

}  // namespace troupe::tokenizing
