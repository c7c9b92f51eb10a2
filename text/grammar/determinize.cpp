#include "text/grammar/determinize.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "text/grammar/regular.hpp"

namespace troupe::grammar {
namespace {

using Nodes = std::vector<NodeId>;

class Subsets {
 public:
  explicit Subsets(Builder& builder)
      : builder_(builder), any_character_(builder.intern(CharSet::all())), visits_(builder.size()) {
    builder.spend(builder.size() / 1024);
  }

  NodeId build(NodeId texts) {
    const NodeId start = node_for({texts});
    while (!pending_.empty()) {
      const auto subset = pending_.back();
      pending_.pop_back();
      builder_.define(subset->second, jump_to(ways_from(subset->first)));
    }
    return start;
  }

 private:
  NodeId node_for(Nodes open) {
    Nodes subset;
    int work = 0;
    for (++visit_; !open.empty(); ++work) {
      const NodeId id = open.back();
      open.pop_back();
      if (std::exchange(visits_[id], visit_) == visit_) continue;
      const Node node = builder_[id];
      if (node.kind == Node::Kind::fork) {
        open.insert(open.end(), {node.next, node.other});
      } else if (node.kind != Node::Kind::fail) {
        subset.push_back(id);
      }
    }
    builder_.spend(2 + work / 8);
    if (subset.empty()) return fail_node;
    std::ranges::sort(subset);
    if (subset[0] == finish_node) {
      // Once a search has found its match, the other ways add nothing.
      const auto found = std::ranges::find_if(subset, [&](NodeId id) { return takes_all(id); });
      if (found != subset.end()) subset = {finish_node, *found};
    }
    const auto [place, is_new] = made_.try_emplace(std::move(subset));
    if (is_new) {
      place->second = builder_.add({});
      pending_.push_back(place);
    }
    return place->second;
  }

  bool takes_all(NodeId id) {
    const Node node = builder_[id];
    if (node.kind != Node::Kind::character || node.detail != any_character_) return false;
    const Fan fan = fan_of(builder_, node.next);
    return fan.can_finish && std::ranges::count(fan.moves, id) > 0;
  }

  NodeId ways_from(const Nodes& subset) {
    NodeId ways = fail_node;
    std::map<int, Nodes> successors;  // By set.
    for (const NodeId id : subset) {
      if (id == finish_node) {
        ways = finish_node;
      } else {
        successors[builder_[id].detail].push_back(builder_[id].next);
      }
    }
    for (auto& [sets, ranges] : partition(successors)) {
      Nodes next;
      for (const int set : sets)
        next.insert(next.end(), successors[set].begin(), successors[set].end());
      ways = builder_.fork(
          ways, builder_.character(CharSet(std::move(ranges)), node_for(std::move(next))));
    }
    return ways;
  }

  /// Groups the characters by which of the sets hold them.
  std::map<std::set<int>, std::vector<CharRange>> partition(const std::map<int, Nodes>& by_set) {
    std::vector<std::pair<char32_t, int>> edges;
    for (const auto& [set, nodes] : by_set) {
      for (const CharRange range : builder_.set(set).ranges())
        edges.insert(edges.end(), {{range.first, set}, {range.last + 1, set}});
    }
    std::ranges::sort(edges);
    std::map<std::set<int>, std::vector<CharRange>> groups;
    std::set<int> inside;
    char32_t first = 0;
    for (const auto& [at, set] : edges) {
      builder_.spend(1 + std::ssize(inside) / 4);
      if (at > first && !inside.empty()) groups[inside].push_back({first, at - 1});
      if (inside.erase(set) == 0) inside.insert(set);
      first = at;
    }
    return groups;
  }

  Builder& builder_;
  int any_character_;
  std::vector<int> visits_;  ///< For each of the older nodes, the last walk that came by.
  int visit_ = 0;
  std::map<Nodes, NodeId> made_;
  std::vector<std::map<Nodes, NodeId>::const_iterator> pending_;
};

}  // namespace

NodeId determinize(Builder& builder, NodeId texts) {
  return Subsets(builder).build(texts);
}

NodeId common_texts(Builder& builder, NodeId first, NodeId second) {
  return determinize(builder, without_dead_ends(builder, intersect(builder, first, second)));
}

}  // namespace troupe::grammar
