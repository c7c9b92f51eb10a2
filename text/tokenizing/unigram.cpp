#include "text/tokenizing/unigram.hpp"

#include <algorithm>
#include <optional>

#include "core/support/utf8.hpp"
#include "text/tokenizing/scored_pieces.hpp"

namespace troupe::tokenizing {

Unigram::Unigram(const Spec& spec)
    : vocabulary_(read_piece_spellings(spec["vocab"])),
      scores_(read_piece_scores(spec["vocab"])),
      unknown_(spec["unk_id"].index()) {
  if (spec["byte_fallback"].flag(false)) spec["byte_fallback"].fail("is not supported by Unigram");
  if (vocabulary_.spellings()[unknown_].empty()) spec["unk_id"].fail("is the id of no token");
  constexpr double unknown_penalty = 10;
  unknown_score_ = std::ranges::min(scores_) - unknown_penalty;
}

void Unigram::encode(std::string_view word, std::vector<TokenId>& tokens) const {
  const std::vector<Path> paths = best_paths(word);
  const auto start = std::ssize(tokens);
  for (std::size_t end = word.size(); end > 0; end -= paths[end].num_bytes) {
    const TokenId token = paths[end].token;
    const bool follows_unknown = std::ssize(tokens) > start && tokens.back() == unknown_;
    if (token != unknown_ || !follows_unknown) tokens.push_back(token);
  }
  std::reverse(tokens.begin() + start, tokens.end());
}

std::vector<Unigram::Path> Unigram::best_paths(std::string_view word) const {
  std::vector<Path> paths(word.size() + 1);
  for (std::size_t start = 0; start < word.size();) {
    // On a tie the first stays, which is the one with the longest last piece.
    const auto offer = [&](TokenId token, std::size_t num_bytes, double score) {
      Path& best = paths[start + num_bytes];
      score += paths[start].score;
      if (best.num_bytes == 0 || score > best.score)
        best = {score, token, static_cast<std::uint32_t>(num_bytes)};
    };
    const std::string_view rest = word.substr(start);
    const std::size_t first_size = first_character(rest).size;
    if (!vocabulary_.find(rest.substr(0, first_size))) offer(unknown_, first_size, unknown_score_);
    const std::size_t max_size = std::min(rest.size(), vocabulary_.max_spelling_bytes());
    for (std::size_t size = first_size; size <= max_size; ++size) {
      if (size < rest.size() && !starts_character(rest[size])) continue;
      if (const auto token = vocabulary_.find(rest.substr(0, size)))
        offer(*token, size, scores_[*token]);
    }
    start += first_size;
  }
  return paths;
}

}  // namespace troupe::tokenizing
