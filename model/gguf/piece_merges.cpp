#include "model/gguf/piece_merges.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <tuple>
#include <unordered_set>

#include <fmt/core.h>

#include "core/support/utf8.hpp"

namespace troupe::gguf {
namespace {

constexpr std::size_t max_piece_bytes = 1 << 10;  // The work grows with the square of this.

bool is_only_spaces(std::string_view piece) {
  constexpr std::string_view space = "▁";
  while (piece.starts_with(space)) piece.remove_prefix(space.size());
  return piece.empty();
}

std::vector<double> read_scores(const JsonFields& metadata, const TokenTable& tokens) {
  constexpr const char* key = "tokenizer.ggml.scores";
  constexpr double limit = std::numeric_limits<float>::max();
  std::vector<double> scores(tokens.size());
  if (metadata.find(key) != nullptr) {
    const std::size_t count = metadata.find("tokenizer.ggml.tokens")->get_array().size();
    scores = metadata.required_numbers(key, count, -limit, limit);
  }
  if (std::ranges::adjacent_find(scores, std::not_equal_to()) != scores.end()) return scores;
  // A conversion from tokenizer.json gives all one score. SentencePiece numbers its pieces in the
  // order of their scores, except that runs of spaces merge last.
  for (int id = 0; id < tokens.size(); ++id)
    scores[id] = is_only_spaces(tokens.spellings[id]) ? -limit : -id;
  return scores;
}

}  // namespace

boost::json::array merges_from_scores(const JsonFields& metadata, const TokenTable& tokens) {
  struct Merge {
    double score;
    std::string_view left;
    std::string_view right;
  };
  const std::vector<double> scores = read_scores(metadata, tokens);
  const std::unordered_set<std::string_view> pieces(tokens.spellings.begin(),
                                                    tokens.spellings.end());
  std::vector<Merge> merges;
  for (int id = 0; id < tokens.size(); ++id) {
    if (tokens.kinds[id] != TokenKind::normal) continue;
    const std::string_view piece = tokens.spellings[id];
    if (piece.size() > max_piece_bytes) {
      metadata.refuse("tokenizer.ggml.tokens",
                      fmt::format("token {} is over the limit of {} bytes", id, max_piece_bytes));
    }
    for (std::size_t cut = 1; cut < piece.size(); ++cut) {
      const Merge merge{scores[id], piece.substr(0, cut), piece.substr(cut)};
      if (starts_character(piece[cut]) && pieces.contains(merge.left) &&
          pieces.contains(merge.right))
        merges.push_back(merge);
    }
  }
  // Of equal scores SentencePiece takes the leftmost pair, so a run grows from its left end.
  std::ranges::stable_sort(merges, std::greater(), [](const Merge& merge) {
    return std::tuple(merge.score, merge.left.size(), merge.right.size());
  });
  boost::json::array list;
  list.reserve(merges.size());
  for (const Merge& merge : merges) list.push_back(boost::json::array{merge.left, merge.right});
  return list;
}

}  // namespace troupe::gguf
