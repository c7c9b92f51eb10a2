#include "text/grammar/token_trie.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/token_mask.hpp"

namespace troupe::grammar {

TokenTrie::TokenTrie(const Tokenizer& tokenizer, std::vector<TokenId> tokens)
    : tokens_(std::move(tokens)) {
  std::ranges::sort(tokens_, {}, [&](TokenId token) { return tokenizer.token_bytes(token); });
  std::vector<std::size_t> path;
  const auto climb_to = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back())
      branches_[path.back()].end = static_cast<std::int32_t>(branches_.size());
  };
  std::string_view previous;
  std::int32_t index = 0;
  for (; index < std::ssize(tokens_); ++index) {
    const std::string_view bytes = tokenizer.token_bytes(tokens_[index]);
    climb_to(std::ranges::mismatch(bytes, previous).in1 - bytes.begin());
    while (path.size() < bytes.size()) {
      branches_.push_back({.byte = static_cast<std::uint8_t>(bytes[path.size()]),
                           .depth = static_cast<std::int32_t>(path.size()),
                           .first_token = index});
      path.push_back(branches_.size() - 1);
    }
    max_depth_ = std::max(max_depth_, bytes.size());
    previous = bytes;
  }
  climb_to(0);
  branches_.push_back({.first_token = index});
}

void TokenTrie::allow_viable(Automaton& automaton, Automaton::State state,
                             std::span<std::uint32_t> mask) const {
  std::vector<Automaton::State> states(max_depth_ + 1, state);
  for (std::size_t index = 0; index + 1 < branches_.size();) {
    const Branch& branch = branches_[index];
    const Automaton::State next = automaton.next(states[branch.depth], branch.byte);
    if (next == Automaton::dead) {
      index = branch.end;
      continue;
    }
    states[branch.depth + 1] = next;
    const std::int32_t end = branches_[++index].first_token;
    for (std::int32_t token = branch.first_token; token < end; ++token) allow(mask, tokens_[token]);
  }
}

}  // namespace troupe::grammar
