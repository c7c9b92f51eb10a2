#include "text/grammar/lookahead.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "text/grammar/regular.hpp"

namespace troupe::grammar {
namespace {

using Watchers = std::set<NodeId>;

struct WatchedMove {
  CharSet characters;
  Watchers watchers;  ///< After the move.
};

/// Splits the characters by where they take the watchers, and drops those that one of them refuses.
std::vector<WatchedMove> watched_moves(Builder& builder, const CharSet& characters,
                                       const Watchers& watchers) {
  std::vector<WatchedMove> moves{{characters, {}}};
  for (const NodeId watcher : watchers) {
    std::vector<WatchedMove> finer;
    for (const NodeId id : fan_of(builder, watcher).moves) {
      const CharSet& taken = builder.set(builder[id].detail);
      for (const WatchedMove& move : moves) {
        builder.spend(1 + (std::ssize(taken.ranges()) + std::ssize(move.characters.ranges())) / 16 +
                      std::ssize(move.watchers) / 4);
        CharSet common = move.characters & taken;
        if (common.empty()) continue;
        finer.push_back({std::move(common), move.watchers});
        finer.back().watchers.insert(builder[id].next);
      }
    }
    moves = std::move(finer);
  }
  return moves;
}

}  // namespace

NodeId resolve_lookaheads(Builder& builder, NodeId texts) {
  std::map<Watchers, int> tags;
  std::vector<const Watchers*> by_tag;
  const auto tag_of = [&](Watchers watchers) {
    builder.spend(std::ssize(watchers));
    const auto [place, is_new] = tags.try_emplace(std::move(watchers), std::ssize(by_tag));
    if (is_new) by_tag.push_back(&place->first);
    return place->second;
  };
  return derive(builder, texts, tag_of({}), [&](NodeId id, int tag, auto node_for) {
    const Node node = builder[id];
    const Watchers& watchers = *by_tag[tag];
    if (node.kind == Node::Kind::finish) {
      const auto agrees = [&](NodeId watcher) { return fan_of(builder, watcher).can_finish; };
      return std::ranges::all_of(watchers, agrees) ? jump_to(finish_node) : Node{};
    }
    if (node.kind == Node::Kind::ahead) {
      Watchers more = watchers;
      more.insert(node.other);
      return jump_to(node_for(node.next, tag_of(std::move(more))));
    }
    NodeId ways = fail_node;
    for (WatchedMove& move : watched_moves(builder, builder.set(node.detail), watchers)) {
      const NodeId next = node_for(node.next, tag_of(std::move(move.watchers)));
      ways = builder.fork(ways, builder.character(move.characters, next));
    }
    return jump_to(ways);
  });
}

}  // namespace troupe::grammar
