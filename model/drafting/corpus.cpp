#include "model/drafting/corpus.hpp"

#include <algorithm>
#include <bit>

#include "core/support/check.hpp"

namespace troupe {
namespace {

constexpr int max_candidates = 24;
constexpr int tokens_per_head = 2;

std::uint64_t mix_token(std::uint64_t hash, TokenId token) {
  return (std::rotl(hash, 23) + token + 1) * 0x9E3779B97F4A7C15;
}

}  // namespace

Corpus::Corpus(int order, int capacity) : order_(order), capacity_(capacity), heads_(16, nowhere) {
  TROUPE_CHECK(order > 0 && std::has_single_bit(static_cast<unsigned>(capacity)));
}

Corpus::Place Corpus::append(Place last, std::span<const TokenId> tokens) {
  const std::size_t new_size = std::min<std::size_t>(nodes_.size() + tokens.size(), capacity_);
  if (new_size > tokens_per_head * heads_.size()) {
    heads_.assign(std::bit_ceil(new_size) / tokens_per_head, nowhere);
    for (Place place = 0; place < end_; ++place) chain(place);
  }
  for (const TokenId token : tokens) {
    if (size() < capacity_) nodes_.emplace_back();
    const Place place = end_++;
    node(place) = {.token = token};
    if (holds(last)) node(place).before = node(last).after = static_cast<int>(place - last);
    chain(place);
    last = place;
  }
  return last;
}

Corpus::Match Corpus::find(std::span<const TokenId> context) const {
  if (std::ssize(context) < order_) return {};
  std::uint64_t hash = 0;
  for (int i = 1; i <= order_; ++i) hash = mix_token(hash, context[context.size() - i]);
  Match best;
  Place place = heads_[bucket_of(hash)];
  for (int i = 0; i < max_candidates && holds(place) && best.length < max_match; ++i) {
    const int length = match_length(place, context);
    if (length >= order_ && length > best.length) best = {place, length};
    place = back(place, node(place).older);
  }
  return best;
}

Corpus::Place Corpus::after(Place place) const {
  const std::int32_t distance = node(place).after;
  return distance == 0 ? nowhere : place + distance;
}

Corpus::Place Corpus::back(Place place, std::int32_t distance) const {
  return distance != 0 && holds(place - distance) ? place - distance : nowhere;
}

void Corpus::chain(Place place) {
  std::uint64_t hash = 0;
  Place earlier = place;
  for (int i = 0; i < order_; ++i) {
    earlier = back(earlier, node(earlier).before);
    if (earlier == nowhere) return;
    hash = mix_token(hash, token_at(earlier));
  }
  Place& head = heads_[bucket_of(hash)];
  node(place).older = holds(head) ? static_cast<int>(place - head) : 0;
  head = place;
}

int Corpus::match_length(Place next, std::span<const TokenId> context) const {
  const int limit = std::min(static_cast<int>(context.size()), max_match);
  int length = 0;
  for (Place place = next; length < limit; ++length) {
    place = back(place, node(place).before);
    if (place == nowhere || token_at(place) != context[context.size() - 1 - length]) break;
  }
  return length;
}

}  // namespace troupe
