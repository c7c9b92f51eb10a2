// Turns one word into tokens by byte-pair encoding.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "core/ids.hpp"
#include "text/tokenizing/merges.hpp"
#include "text/tokenizing/word_model.hpp"

namespace troupe::tokenizing {

class Bpe final : public WordModel {
 public:
  explicit Bpe(const Spec& spec);

  void encode(std::string_view word, std::vector<TokenId>& tokens) const override;
  const Vocabulary& vocabulary() const override { return vocabulary_; }

 private:
  void append_characters(std::string_view word, std::vector<TokenId>& tokens) const;

  /// False, with nothing appended, unless every byte has a token.
  bool append_bytes(std::string_view character, std::vector<TokenId>& tokens) const;

  Vocabulary vocabulary_;
  Merges merges_;
  bool ignore_merges_;  ///< A word that is in the vocabulary is taken whole.
  bool fuse_unknown_;
  std::optional<TokenId> unknown_;  ///< Without one, an unknown character is dropped.
  std::array<std::optional<TokenId>, 256> byte_tokens_;

  /// By code point, for all that UTF-8 writes in one or two bytes: it saves hashing them.
  std::array<std::optional<TokenId>, 0x800> short_characters_;
};

}  // namespace troupe::tokenizing
