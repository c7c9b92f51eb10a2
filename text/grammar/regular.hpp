// Operations on the regular parts of a network: those without calls or counted loops.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/builder.hpp"

namespace troupe::grammar {

/// Makes a node for each pair of a node and a tag that can be reached from the first.
/// `expand(node, tag, node_for)` gives its meaning, and names other pairs through `node_for`.
template <class Expand>
NodeId derive(Builder& builder, NodeId start, int start_tag, Expand expand) {
  constexpr int work_per_pair = 2;
  struct Pending {
    NodeId source;
    int tag;
    NodeId made;
  };
  std::unordered_map<std::int64_t, NodeId> made;
  std::vector<Pending> pending;
  const auto node_for = [&](NodeId source, int tag) {
    if (source == fail_node) return fail_node;
    const auto [place, is_new] = made.try_emplace(std::int64_t{source} << 32 | tag);
    if (is_new) pending.push_back({source, tag, place->second = builder.add({})});
    return place->second;
  };
  const NodeId first = node_for(start, start_tag);
  while (!pending.empty()) {
    const auto [source, tag, id] = pending.back();
    pending.pop_back();
    builder.spend(work_per_pair);
    Node node = builder[source];
    if (node.kind == Node::Kind::fork) {
      node.next = node_for(node.next, tag);
      node.other = node_for(node.other, tag);
    } else if (node.kind != Node::Kind::fail) {
      node = expand(source, tag, node_for);
    }
    builder.define(id, node);
  }
  return first;
}

NodeId any_text(Builder& builder);

/// The strings must be valid UTF-8. Those with the same start share its nodes.
NodeId one_of(Builder& builder, std::vector<std::string> strings);
NodeId none_of(Builder& builder, std::vector<std::string> strings);

NodeId intersect(Builder& builder, NodeId first, NodeId second);

/// What a node leads to without reading.
struct Fan {
  bool can_finish = false;
  std::vector<NodeId> moves;  ///< Nodes that read a character.
};
Fan fan_of(Builder& builder, NodeId start);

/// The fewest characters of `usable` that lead to the end, for each node from which some do.
std::unordered_map<NodeId, int> distances_to_end(Builder& builder, NodeId texts,
                                                 const CharSet& usable);

/// Cuts off, in place, the ways that lead to no end. It gives `fail_node` if there is no text.
NodeId without_dead_ends(Builder& builder, NodeId texts);

// These two need deterministic `texts`.

/// All other texts. The result is deterministic too.
NodeId complement(Builder& builder, NodeId texts);
bool has_text(Builder& builder, NodeId texts, std::string_view text);

/// `length` counts characters.
NodeId bound_length(Builder& builder, NodeId texts, Bounds length);

}  // namespace troupe::grammar
