// A model's vocabulary, arranged for working out masks.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "text/grammar/automaton.hpp"
#include "text/grammar/token_trie.hpp"
#include "text/tokenizer.hpp"

namespace troupe::grammar {

/// Most tokens are plain: short, and made of characters that a JSON string holds as they are.
/// Inside a string they are allowed all at once, and only the few others have to be tried.
class TokenIndex {
 public:
  /// Of the ids below `num_tokens`.
  TokenIndex(std::shared_ptr<const Tokenizer> tokenizer, int num_tokens);

  const Tokenizer& tokenizer() const { return *tokenizer_; }
  int size() const { return size_; }
  /// The characters that these tokens can spell.
  const CharSet& alphabet() const { return alphabet_; }
  const CharSet& plain_characters() const { return plain_characters_; }
  const std::vector<TokenId>& special_tokens() const { return special_tokens_; }

  /// Overwrites `mask` with the tokens that can be read from `state`. Special tokens are no text,
  /// so they come only where it is free.
  void fill_mask(Automaton& automaton, Automaton::State state, std::span<std::uint32_t> mask) const;

 private:
  std::shared_ptr<const Tokenizer> tokenizer_;
  int size_;
  CharSet alphabet_;
  CharSet plain_characters_;
  std::vector<TokenId> special_tokens_;
  TokenTrie plain_;
  TokenTrie others_;
  TokenTrie special_;
  /// For each n, the mask of the plain tokens of up to n characters.
  std::vector<std::vector<std::uint32_t>> plain_up_to_;
};

}  // namespace troupe::grammar
