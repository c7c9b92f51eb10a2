#include "text/grammar/regular.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <span>
#include <unordered_set>
#include <utility>

#include "core/support/utf8.hpp"

namespace troupe::grammar {
namespace {

using Kind = Node::Kind;

/// The trie of the strings, or that of all other texts.
NodeId build_trie(Builder& builder, std::vector<std::string> strings, bool is_negated) {
  struct Branch {
    std::span<const std::string> strings;
    std::size_t depth;  ///< The bytes that they are known to share.
    NodeId id;
  };
  std::ranges::sort(strings);
  strings.erase(std::ranges::unique(strings).begin(), strings.end());
  const NodeId elsewhere = is_negated ? any_text(builder) : fail_node;
  const NodeId root = builder.add({});
  std::vector<Branch> pending{{strings, 0, root}};
  while (!pending.empty()) {
    auto [rest, depth, id] = pending.back();
    pending.pop_back();
    const bool ends_here = !rest.empty() && rest[0].size() == depth;
    if (ends_here) rest = rest.subspan(1);
    NodeId ways = ends_here != is_negated ? finish_node : fail_node;
    std::u32string taken;
    while (!rest.empty()) {
      const Utf8Character next = first_character(std::string_view(rest[0]).substr(depth));
      std::size_t count = 1;
      while (count < rest.size() &&
             rest[count].compare(depth, next.size, rest[0], depth, next.size) == 0) {
        ++count;
      }
      pending.push_back({rest.first(count), depth + next.size, builder.add({})});
      ways = builder.fork(ways, builder.character(next.code_point, pending.back().id));
      taken += next.code_point;
      rest = rest.subspan(count);
    }
    if (is_negated)
      ways = builder.fork(ways, builder.character(CharSet::all() - CharSet::of(taken), elsewhere));
    builder.define(id, jump_to(ways));
  }
  return root;
}

}  // namespace

NodeId any_text(Builder& builder) {
  return builder.run_of(CharSet::all(), finish_node);
}

NodeId one_of(Builder& builder, std::vector<std::string> strings) {
  return build_trie(builder, std::move(strings), /*is_negated=*/false);
}

NodeId none_of(Builder& builder, std::vector<std::string> strings) {
  return build_trie(builder, std::move(strings), /*is_negated=*/true);
}

NodeId intersect(Builder& builder, NodeId first, NodeId second) {
  return derive(builder, first, second, [&](NodeId left_id, NodeId right_id, auto node_for) {
    const Node left = builder[left_id];
    const Node right = builder[right_id];
    const auto with = [&](NodeId other) {
      return other == fail_node ? fail_node : node_for(left_id, other);
    };
    if (right.kind == Kind::fork)
      return Node{.kind = Kind::fork, .next = with(right.next), .other = with(right.other)};
    if (left.kind != right.kind) return Node{};
    if (left.kind == Kind::finish) return jump_to(finish_node);
    const CharSet common = builder.set(left.detail) & builder.set(right.detail);
    builder.spend(std::ssize(builder.set(left.detail).ranges()) / 8);
    if (common.empty()) return Node{};
    return Node{.kind = Kind::character,
                .detail = builder.intern(common),
                .next = node_for(left.next, right.next)};
  });
}

Fan fan_of(Builder& builder, NodeId start) {
  Fan fan;
  std::unordered_set<NodeId> seen;
  for (std::vector<NodeId> open{start}; !open.empty();) {
    const NodeId id = open.back();
    open.pop_back();
    if (id == fail_node || !seen.insert(id).second) continue;
    const Node node = builder[id];
    if (node.kind == Kind::fork) open.insert(open.end(), {node.next, node.other});
    if (node.kind == Kind::character) fan.moves.push_back(id);
    fan.can_finish |= node.kind == Kind::finish;
  }
  builder.spend(1 + std::ssize(seen) / 4);
  return fan;
}

std::unordered_map<NodeId, int> distances_to_end(Builder& builder, NodeId texts,
                                                 const CharSet& usable) {
  std::unordered_map<NodeId, std::vector<NodeId>> sources{{texts, {}}};
  const auto is_usable = [&](CharRange range) { return usable.overlaps(range); };
  for (std::vector<NodeId> open{texts}; !open.empty();) {
    const NodeId id = open.back();
    open.pop_back();
    builder.spend(1);
    const Node node = builder[id];
    if (node.kind == Kind::character &&
        std::ranges::none_of(builder.set(node.detail).ranges(), is_usable))
      continue;
    for (const NodeId to : {node.next, node.other}) {
      if (to == fail_node) continue;
      const auto [place, is_new] = sources.try_emplace(to);
      place->second.push_back(id);
      if (is_new) open.push_back(to);
    }
  }
  std::unordered_map<NodeId, int> distances;
  for (std::deque<std::pair<NodeId, int>> nearest{{finish_node, 0}}; !nearest.empty();) {
    const auto [id, distance] = nearest.front();
    nearest.pop_front();
    if (!distances.try_emplace(id, distance).second) continue;
    for (const NodeId source : sources[id]) {
      if (builder[source].kind == Kind::character) {
        nearest.emplace_back(source, distance + 1);
      } else {
        nearest.emplace_front(source, distance);
      }
    }
  }
  return distances;
}

NodeId without_dead_ends(Builder& builder, NodeId texts) {
  const auto live = distances_to_end(builder, texts, CharSet::all());
  const auto kept = [&](NodeId id) { return live.contains(id) ? id : fail_node; };
  for (const auto& [id, distance] : live) {
    Node node = builder[id];
    node.next = kept(node.next);
    node.other = kept(node.other);
    builder.define(id, node);
  }
  return kept(texts);
}

NodeId complement(Builder& builder, NodeId texts) {
  const NodeId anything = any_text(builder);
  std::unordered_map<NodeId, NodeId> made{{fail_node, anything}};
  std::vector<NodeId> pending;
  const auto node_for = [&](NodeId state) {
    const auto [place, is_new] = made.try_emplace(state);
    if (is_new) {
      place->second = builder.add({});
      pending.push_back(state);
    }
    return place->second;
  };
  const NodeId start = node_for(texts);
  while (!pending.empty()) {
    const NodeId state = pending.back();
    pending.pop_back();
    const Fan fan = fan_of(builder, state);
    NodeId ways = fan.can_finish ? fail_node : finish_node;
    CharSet others = CharSet::all();
    for (const NodeId id : fan.moves) {
      Node move = builder[id];
      others = others - builder.set(move.detail);
      builder.spend(std::ssize(others.ranges()) / 8);
      move.next = node_for(move.next);
      ways = builder.fork(ways, builder.add(move));
    }
    builder.define(made[state], jump_to(builder.fork(ways, builder.character(others, anything))));
  }
  return without_dead_ends(builder, start);
}

bool has_text(Builder& builder, NodeId texts, std::string_view text) {
  while (!text.empty() && texts != fail_node) {
    const char32_t character = take_character(text);
    const Fan fan = fan_of(builder, std::exchange(texts, fail_node));
    for (const NodeId id : fan.moves) {
      if (builder.set(builder[id].detail).contains(character)) texts = builder[id].next;
    }
  }
  return fan_of(builder, texts).can_finish;
}

NodeId bound_length(Builder& builder, NodeId texts, Bounds length) {
  if (length.min == 0 && length.max == unbounded) return texts;
  const int last_count = length.max == unbounded ? length.min : length.max;
  return derive(builder, texts, 0, [&](NodeId id, int count, auto node_for) {
    Node node = builder[id];
    if (node.kind == Kind::finish) return count >= length.min ? jump_to(finish_node) : Node{};
    if (count == length.max) return Node{};
    node.next = node_for(node.next, count < last_count ? count + 1 : count);
    return node;
  });
}

/// Knuth, Morris and Pratt's automaton: a state is the length of the marker's start just read.
}  // namespace troupe::grammar
