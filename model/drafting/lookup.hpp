// One choice's guesses from text that is at hand, and from what its grammar forces.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/grammar.hpp"
#include "core/sampling.hpp"
#include "model/drafting/corpus.hpp"
#include "model/drafting/hit_rate.hpp"
#include "model/runner/token_tail.hpp"

namespace troupe {

/// Where a choice looks. Of matches that are equally long, the earlier source wins. Any may be
/// null.
struct LookupSources {
  enum Index : std::uint8_t { prediction, prompt, own_output, recent_outputs, count };

  std::array<const Corpus*, count> corpora{};
};

/// It compares its guesses with the tokens that are drawn, whether or not they were tried as
/// drafts. So its chances follow the choice's own text at no cost, and depend on no other choice's
/// luck.
class Lookup {
 public:
  /// `rules` must outlive it. A match of fewer than `min_match` tokens is not used.
  Lookup(const SamplingRules& rules, int min_match);

  /// Takes each token of the context, or at least the last `Corpus::max_match`.
  void note(TokenId token, const LookupSources& sources);
  /// For when a source has been replaced.
  void forget_match() { match_ = {}; }
  std::span<const TokenId> context() const { return context_.tokens(); }

  /// Makes up to `room` new guesses, and returns the chances of those that are worth offering.
  std::vector<float> guess(int room, const LookupSources& sources, GrammarState* grammar);
  /// Those of the last `guess`.
  std::span<const TokenId> guesses() const { return guesses_; }

 private:
  /// Guesses of one kind are about equally good. The first kinds are by the length of the match.
  enum Kind : std::uint8_t { num_lengths = 7, forced = num_lengths, last_forced, num_kinds };

  struct Cursor {
    int source = 0;
    Corpus::Match match;
  };

  void search(Cursor& cursor, std::span<const TokenId> context, const LookupSources& sources) const;
  void advance(Cursor& cursor, TokenId token, const LookupSources& sources) const;

  const SamplingRules* rules_;
  int min_match_;
  TokenTail context_{Corpus::max_match};
  Cursor match_;  ///< Kept while it goes on being right.
  std::array<HitRate, num_kinds> rates_;
  std::vector<TokenId> guesses_;
  std::vector<int> kinds_;      ///< Of the guesses.
  std::size_t num_judged_ = 0;  ///< Of the guesses. After a miss, all.
  std::vector<TokenId> ahead_;  ///< The context and then the guesses.
};

}  // namespace troupe
