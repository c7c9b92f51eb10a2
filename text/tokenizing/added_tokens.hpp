// The tokens that are found in the text as they stand, before it is cut into words.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/ids.hpp"
#include "text/string_automaton.hpp"
#include "text/tokenizing/normalizer.hpp"
#include "text/tokenizing/pre_tokenizer.hpp"
#include "text/tokenizing/spec.hpp"
#include "text/tokenizing/vocabulary.hpp"

namespace troupe::tokenizing {

struct AddedToken {
  TokenId id = 0;
  std::string content;
  std::string spelling;      ///< What is looked for and decoded: `content`, normalized if asked.
  bool single_word = false;  ///< Not found next to a word character.
  bool lstrip = false;       ///< Swallows the white space before it.
  bool rstrip = false;       ///< Swallows the white space after it.
  bool normalized = false;   ///< Looked for after normalization rather than before.
  bool special = false;
};

/// Sorted by content, each once. A later entry replaces the flags, but a special token stays so.
std::vector<AddedToken> read_added_tokens(const Spec& spec, const Vocabulary& vocabulary,
                                          const Normalizer& normalizer);

class AddedTokenFinder {
 public:
  /// Looks for those of `tokens` whose flag equals `normalized`. With `skips_special`, a special
  /// one is left in the text.
  AddedTokenFinder(std::span<const AddedToken> tokens, bool normalized, bool skips_special);

  /// In text order, appends the added tokens to `tokens` and passes on the text around them.
  void split(Piece piece, std::vector<TokenId>& tokens, const OnPiece& on_text) const;

 private:
  struct Match {
    std::size_t begin = 0;
    std::size_t end = 0;
    const AddedToken* token = nullptr;
  };

  /// The leftmost match, and the longest on a tie.
  std::optional<Match> find(std::string_view text, std::size_t from) const;

  bool skips_special_;
  std::vector<AddedToken> tokens_;
  StringAutomaton automaton_;
};

}  // namespace troupe::tokenizing
