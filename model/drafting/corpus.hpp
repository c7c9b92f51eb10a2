// Texts of tokens, indexed for finding what followed the same tokens before.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/ids.hpp"

namespace troupe {

/// A ring of the latest tokens, of any number of texts that grow side by side. As in zlib, tokens
/// that follow like contexts are chained, newest first, and a search walks a little of one chain.
/// It takes about 20 bytes a token, as they come.
class Corpus {
 public:
  /// A token's number, in the order of arrival.
  using Place = std::int64_t;
  static constexpr Place nowhere = -1;
  /// No more of a context is compared.
  static constexpr int max_match = 24;

  struct Match {
    Place next = nowhere;  ///< Of the token that followed.
    int length = 0;        ///< Of the context that is the same.
  };

  /// Finds contexts of at least `order` tokens. `capacity` is a power of two.
  Corpus(int order, int capacity);

  int size() const { return static_cast<int>(nodes_.size()); }
  bool holds(Place place) const { return place >= end_ - size() && place < end_; }

  /// Adds tokens to the text that ends at `last`, or starts one. Returns the text's new end.
  Place append(Place last, std::span<const TokenId> tokens);
  /// The longest match for the end of `context`, and the newest of several.
  Match find(std::span<const TokenId> context) const;

  // These take a place that it holds.
  TokenId token_at(Place place) const { return node(place).token; }
  /// The same text's next place, or `nowhere`.
  Place after(Place place) const;

 private:
  /// Links are distances, and 0 is none.
  struct Node {
    TokenId token = 0;
    std::int32_t before = 0;
    std::int32_t after = 0;
    std::int32_t older = 0;  ///< The next in its chain.
  };

  Node& node(Place place) { return nodes_[place & (capacity_ - 1)]; }
  const Node& node(Place place) const { return nodes_[place & (capacity_ - 1)]; }
  Place back(Place place, std::int32_t distance) const;
  std::size_t bucket_of(std::uint64_t hash) const { return hash >> 32 & (heads_.size() - 1); }
  void chain(Place place);
  int match_length(Place next, std::span<const TokenId> context) const;

  int order_;
  int capacity_;
  Place end_ = 0;
  std::vector<Node> nodes_;
  std::vector<Place> heads_;  ///< By the hash of a context. A power of two.
};

}  // namespace troupe
