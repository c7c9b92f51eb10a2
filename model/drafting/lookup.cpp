#include "model/drafting/lookup.hpp"

#include <algorithm>

namespace troupe {
namespace {

/// A draft that is less likely than this cannot pay for its row.
constexpr float least_chance = 0.12F;
/// A match this long is followed without looking for a better one.
constexpr int trusted_match = 12;
/// A miss after a match this long is taken for a replaced token, as in a renaming. The text is then
/// followed on, as if the match were `resumed_match` long.
constexpr int resumable_match = 6;
constexpr int resumed_match = 3;

/// The longest match of each kind but the last.
constexpr std::array match_lengths{1, 2, 3, 5, 9, 19};
constexpr std::array text_priors{0.1F, 0.25F, 0.4F, 0.55F, 0.7F, 0.85F, 0.95F, 0.9F, 0.7F};
/// A schema repeats its punctuation, and its grammar weeds out guesses that do not fit.
constexpr std::array grammar_priors{0.5F, 0.6F, 0.6F, 0.65F, 0.75F, 0.85F, 0.95F, 0.9F, 0.7F};

int kind_of_match(int length) {
  return static_cast<int>(std::ranges::lower_bound(match_lengths, length) - match_lengths.begin());
}

}  // namespace

Lookup::Lookup(const SamplingRules& rules, int min_match) : rules_(&rules), min_match_(min_match) {
  static_assert(text_priors.size() == num_kinds && match_lengths.size() + 1 == num_lengths);
  for (int kind = 0; kind < num_kinds; ++kind)
    rates_[kind] = HitRate((rules.grammar ? grammar_priors : text_priors)[kind]);
}

void Lookup::note(TokenId token, const LookupSources& sources) {
  if (num_judged_ < guesses_.size()) {
    const bool is_hit = guesses_[num_judged_] == token;
    rates_[kinds_[num_judged_]].note(is_hit);
    num_judged_ = is_hit ? num_judged_ + 1 : guesses_.size();
  }
  context_.push(token);
  advance(match_, token, sources);
}

std::vector<float> Lookup::guess(int room, const LookupSources& sources, GrammarState* grammar) {
  guesses_.clear();
  kinds_.clear();
  num_judged_ = 0;
  if (room == 0) return {};
  search(match_, context(), sources);
  ahead_.assign(context().begin(), context().end());
  Cursor cursor = match_;
  std::vector<TokenId> forced_text;
  if (grammar != nullptr) forced_text = grammar->forced_after({}).value_or(forced_text);
  std::vector<float> chances;
  for (float chance = 1; std::ssize(chances) < room;) {
    if (!guesses_.empty()) search(cursor, ahead_, sources);
    const bool has_match = cursor.match.next != Corpus::nowhere;
    if (forced_text.empty() && !has_match) break;
    TokenId token = has_match ? sources.corpora[cursor.source]->token_at(cursor.match.next) : 0;
    int kind = kind_of_match(cursor.match.length);
    // A long match shows how this model spells the forced text, and where it goes on from there.
    if (!forced_text.empty() && cursor.match.length < trusted_match) {
      token = forced_text.front();
      kind = forced_text.size() > 1 ? forced : last_forced;
    }
    if (std::ranges::binary_search(rules_->end_tokens, token)) break;  // No row follows it.
    guesses_.push_back(token);
    if (forced_text.size() > 1 && forced_text.front() == token) {
      forced_text.erase(forced_text.begin());
    } else if (grammar != nullptr) {
      std::optional<std::vector<TokenId>> next = grammar->forced_after(guesses_);
      if (!next) break;
      forced_text = std::move(*next);
    }
    kinds_.push_back(kind);
    chance *= rates_[kind].rate();
    if (chance < least_chance) break;
    chances.push_back(chance);
    ahead_.push_back(token);
    advance(cursor, token, sources);
  }
  guesses_.resize(kinds_.size());
  return chances;
}

void Lookup::search(Cursor& cursor, std::span<const TokenId> context,
                    const LookupSources& sources) const {
  const Corpus* current = sources.corpora[cursor.source];
  if (current == nullptr || !current->holds(cursor.match.next)) cursor = {};
  if (cursor.match.length >= trusted_match) return;
  for (int source = 0; source < LookupSources::count; ++source) {
    if (sources.corpora[source] == nullptr) continue;
    const Corpus::Match match = sources.corpora[source]->find(context);
    if (match.length >= min_match_ && match.length > cursor.match.length) cursor = {source, match};
  }
}

void Lookup::advance(Cursor& cursor, TokenId token, const LookupSources& sources) const {
  const Corpus* corpus = sources.corpora[cursor.source];
  const Corpus::Place place = cursor.match.next;
  const bool is_held = corpus != nullptr && corpus->holds(place);
  if (is_held && corpus->token_at(place) == token) {
    cursor.match = {corpus->after(place), std::min(cursor.match.length + 1, Corpus::max_match)};
  } else if (is_held && cursor.match.length >= resumable_match && min_match_ <= resumed_match) {
    cursor.match = {corpus->after(place), resumed_match};
  } else {
    cursor = {};
  }
}

}  // namespace troupe
