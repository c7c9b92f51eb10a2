#include "text/tokenizing/added_tokens.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/support/utf8.hpp"
#include "text/tokenizing/unicode.hpp"

namespace troupe::tokenizing {
namespace {

AddedToken read_token(const Spec& spec, const Normalizer& normalizer) {
  AddedToken token{.content = std::string(spec["content"].string()),
                   .single_word = spec["single_word"].flag(false),
                   .lstrip = spec["lstrip"].flag(false),
                   .rstrip = spec["rstrip"].flag(false),
                   .special = spec["special"].flag(false)};
  token.normalized = spec["normalized"].flag(!token.special);
  token.spelling = token.normalized ? normalizer.apply(token.content) : token.content;
  return token;
}

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before).code_point)) ||
         (!after.empty() && is_word_character(first_character(after).code_point));
}

std::size_t skip_space(std::string_view text, std::size_t at) {
  return text.size() - without_leading_space(text.substr(at)).size();
}

}  // namespace

std::vector<AddedToken> read_added_tokens(const Spec& spec, const Vocabulary& vocabulary,
                                          const Normalizer& normalizer) {
  if (!spec.present()) return {};
  // The reference ignores the ids in the file: new tokens count on from the model's own.
  TokenId next_id = vocabulary.num_tokens();
  std::map<std::string, AddedToken> by_content;
  for (const Spec& element : spec.elements()) {
    AddedToken token = read_token(element, normalizer);
    if (token.content.empty()) continue;
    const auto earlier = by_content.find(token.content);
    const auto known =
        earlier == by_content.end() ? vocabulary.find(token.content) : earlier->second.id;
    token.id = known ? *known : next_id++;
    if (!known && !vocabulary.spellings()[token.id].empty()) {
      element.fail("would take the id of another token, because the vocabulary's ids have gaps");
    }
    if (earlier != by_content.end() && earlier->second.special) token.special = true;
    by_content[token.content] = token;
  }
  std::vector<AddedToken> tokens;
  tokens.reserve(by_content.size());
  for (auto& [content, token] : by_content) tokens.push_back(std::move(token));
  return tokens;
}

AddedTokenFinder::AddedTokenFinder(std::span<const AddedToken> tokens, bool normalized,
                                   bool skips_special)
    : skips_special_(skips_special) {
  std::vector<std::string> spellings;
  for (const AddedToken& token : tokens) {
    if (token.normalized != normalized) continue;
    tokens_.push_back(token);
    spellings.push_back(token.spelling);
  }
  automaton_ = StringAutomaton(spellings);
}

void AddedTokenFinder::split(Piece piece, std::vector<TokenId>& tokens,
                             const OnPiece& on_text) const {
  const std::string_view text = piece.text;
  std::size_t done = 0;
  std::size_t space_end = 0;  // Remembered, so that no run of white space is walked twice.
  const auto pass_on = [&](std::string_view part) {
    if (!part.empty()) on_text({part, piece.starts_prompt && done == 0});
  };
  // As in the reference, the search goes on inside the white space that a token has swallowed.
  for (auto match = find(text, 0); match; match = find(text, match->end)) {
    const auto [begin, end, token] = *match;
    if (token->special && skips_special_) continue;
    if (token->single_word && touches_word(text.substr(0, begin), text.substr(end))) continue;
    if (done < begin) {
      const std::string_view before = text.substr(done, begin - done);
      pass_on(token->lstrip ? without_final_space(before) : before);
    }
    if (token->rstrip) space_end = skip_space(text, std::max(end, space_end));
    const std::size_t stop = token->rstrip ? space_end : end;
    if (!token->lstrip || done < stop) tokens.push_back(token->id);
    done = stop;
  }
  pass_on(text.substr(done));
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::find(std::string_view text,
                                                              std::size_t from) const {
  if (tokens_.empty()) return std::nullopt;
  std::optional<Match> best;
  StringAutomaton::State state = StringAutomaton::start;
  for (std::size_t end = from + 1; end <= text.size(); ++end) {
    state = automaton_.next(state, text[end - 1]);
    if (const auto index = automaton_.match(state)) {
      const AddedToken& token = tokens_[*index];
      const std::size_t begin = end - token.spelling.size();
      if (!best || begin <= best->begin) best = {begin, end, &token};
    }
    if (best && end - automaton_.open_bytes(state) > best->begin) break;
  }
  return best;
}

}  // namespace troupe::tokenizing
