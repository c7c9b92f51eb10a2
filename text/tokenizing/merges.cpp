#include "text/tokenizing/merges.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "core/support/check.hpp"
#include "core/support/json.hpp"

namespace troupe::tokenizing {
namespace {

using Rank = Merges::Rank;
using Position = std::int32_t;
using Spellings = std::pair<std::string_view, std::string_view>;

/// Older files write "a b" where newer ones write ["a", "b"].
std::optional<Spellings> read_pair(const boost::json::value& rule) {
  if (rule.is_string()) {
    const std::string_view text = rule.get_string();
    const std::size_t space = text.find(' ');
    if (space == text.npos || space != text.rfind(' ')) return std::nullopt;
    return Spellings(text.substr(0, space), text.substr(space + 1));
  }
  const auto* pair = rule.if_array();
  if (!pair || pair->size() != 2 || !pair->front().is_string() || !pair->back().is_string()) {
    return std::nullopt;
  }
  return Spellings(pair->front().get_string(), pair->back().get_string());
}

/// Up to this length, scanning all the ranks for each merge is cheaper than keeping a queue.
constexpr std::size_t max_short_word = 128;

std::size_t merge_short_word(const Merges& merges, std::span<TokenId> word) {
  std::array<Rank, max_short_word> ranks;  // Of the pair that starts at each token.
  std::size_t size = word.size();
  for (std::size_t at = 0; at + 1 < size; ++at) ranks[at] = merges.rank(word[at], word[at + 1]);
  while (size > 1) {
    const std::size_t at = std::min_element(&ranks[0], &ranks[size - 1]) - &ranks[0];
    if (ranks[at] == Merges::no_rule) break;
    word[at] = merges.result(ranks[at]);
    --size;
    for (std::size_t i = at + 1; i < size; ++i) word[i] = word[i + 1];
    for (std::size_t i = at + 1; i + 1 < size; ++i) ranks[i] = ranks[i + 1];
    if (at > 0) ranks[at - 1] = merges.rank(word[at - 1], word[at]);
    if (at + 1 < size) ranks[at] = merges.rank(word[at], word[at + 1]);
  }
  return size;
}

/// Candidate merges by rank, then position. A list per rank is walked in order, where one heap of
/// millions of entries would miss the cache at every level.
class MergeQueue {
 public:
  bool empty() const { return buckets_.empty(); }

  /// A rank's list is sorted at its first pop, and nothing joins it after that: until it is
  /// empty, every new pair holds a token at least as long as that rank's whole pair.
  void push(Rank rank, Position position) { buckets_[rank].positions.push_back(position); }

  std::pair<Rank, Position> pop() {
    auto& [rank, bucket] = *buckets_.begin();
    if (bucket.taken == 0 && !std::ranges::is_sorted(bucket.positions))
      std::ranges::sort(bucket.positions);
    const std::pair first(rank, bucket.positions[bucket.taken++]);
    if (bucket.taken == bucket.positions.size()) buckets_.erase(buckets_.begin());
    return first;
  }

 private:
  struct Bucket {
    std::vector<Position> positions;
    std::size_t taken = 0;
  };

  std::map<Rank, Bucket> buckets_;
};

/// A word as a linked list: a merged token stays at the position of its first part.
class LongWord {
 public:
  LongWord(const Merges& merges, std::span<TokenId> word)
      : merges_(merges),
        word_(word),
        end_(static_cast<Position>(word.size())),
        links_(word.size()) {
    TROUPE_CHECK(std::in_range<Position>(word.size()));
    for (Position at = 0; at < end_; ++at) {
      links_[at] = {at - 1, at + 1};
      offer(at);
    }
  }

  std::size_t merge_all() {
    while (!queue_.empty()) {
      const auto [rank, at] = queue_.pop();
      if (links_[at].rank == rank) merge(at);
    }
    std::size_t size = 0;
    for (Position at = 0; at != end_; at = links_[at].next) word_[size++] = word_[at];
    return size;
  }

 private:
  struct Link {
    Position previous = 0;
    Position next = 0;
    Rank rank = Merges::no_rule;  ///< With the next token. A queued entry that differs is stale.
  };

  void offer(Position at) {
    Link& link = links_[at];
    link.rank = link.next == end_ ? Merges::no_rule : merges_.rank(word_[at], word_[link.next]);
    if (link.rank != Merges::no_rule) queue_.push(link.rank, at);
  }

  void merge(Position at) {
    Link& left = links_[at];
    Link& right = links_[left.next];
    word_[at] = merges_.result(left.rank);
    right.rank = Merges::no_rule;
    left.next = right.next;
    if (left.next != end_) links_[left.next].previous = at;
    if (at > 0) offer(left.previous);
    offer(at);
  }

  const Merges& merges_;
  std::span<TokenId> word_;
  Position end_;
  std::vector<Link> links_;
  MergeQueue queue_;
};

}  // namespace

Merges::Merges(const Spec& spec, const Vocabulary& vocabulary)
    : slots_(std::bit_ceil(2 * spec.array().size() + 1)) {
  results_.reserve(spec.array().size());
  std::string joined;
  for (const auto& rule : spec.array()) {
    const Rank rank = results_.size();
    const auto id_of = [&](std::string_view spelling) {
      if (const auto id = vocabulary.find(spelling)) return *id;
      spec.fail(
          fmt::format("entry {} needs {}, which is not in the vocabulary", rank, quote(spelling)));
    };
    const std::optional<Spellings> pair = read_pair(rule);
    if (!pair) spec.fail(fmt::format("entry {} must be a pair of tokens", rank));
    if (pair->first.empty() || pair->second.empty())
      spec.fail(fmt::format("entry {} has an empty token", rank));
    const TokenId left = id_of(pair->first);
    const TokenId right = id_of(pair->second);
    slots_[probe(left, right)] = {left, right, rank};
    results_.push_back(id_of(joined.assign(pair->first).append(pair->second)));
  }
}

std::size_t Merges::apply(std::span<TokenId> word) const {
  if (word.size() <= max_short_word) return merge_short_word(*this, word);
  return LongWord(*this, word).merge_all();
}

std::size_t Merges::probe(TokenId left, TokenId right) const {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  const std::uint64_t key = static_cast<std::uint64_t>(left) * (max_id + 1) + right;
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t at = key * golden_ratio >> 40;; ++at) {
    const Slot& slot = slots_[at & mask];
    if (slot.rank == no_rule || (slot.left == left && slot.right == right)) return at & mask;
  }
}

}  // namespace troupe::tokenizing
