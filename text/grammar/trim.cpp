#include "text/grammar/trim.hpp"

#include <numeric>
#include <vector>

namespace troupe::grammar {
namespace {

using Kind = Node::Kind;

/// Calls `settle` for `fail_node` and `finish_node`, and for each node again whenever one that it
/// leads to has been settled, until it returns true.
template <class Settle>
void settle_backwards(const std::vector<Node>& nodes, Settle settle) {
  std::vector<int> starts(nodes.size() + 1);
  for (const Node& node : nodes) {
    for (const NodeId to : {node.next, node.other}) ++starts[to];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<NodeId> sources(starts.back());
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    for (const NodeId to : {nodes[id].next, nodes[id].other}) sources[--starts[to]] = id;
  }
  std::vector<bool> is_settled(nodes.size());
  std::vector<NodeId> pending{fail_node, finish_node};
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (is_settled[id] || !settle(id)) continue;
    is_settled[id] = true;
    pending.insert(pending.end(), sources.begin() + starts[id], sources.begin() + starts[id + 1]);
  }
}

/// For each node, whether some text leads from it to the end.
std::vector<bool> find_live(const std::vector<Node>& nodes, const std::vector<CharSet>& sets) {
  std::vector<bool> is_live(nodes.size());
  settle_backwards(nodes, [&](NodeId id) -> bool {
    const Node& node = nodes[id];
    switch (node.kind) {
      case Kind::finish:
        return is_live[id] = true;
      case Kind::character:
        return is_live[id] = is_live[node.next] && !sets[node.detail].empty();
      case Kind::fork:
        return is_live[id] = is_live[node.next] || is_live[node.other];
      case Kind::call:
        return is_live[id] = is_live[node.next] && is_live[node.other];
      case Kind::repeat:
      case Kind::limit:
      case Kind::count:
        return is_live[id] = is_live[node.next];
      default:
        return false;
    }
  });
  return is_live;
}

}  // namespace

Network trim(const Network& network, const CharSet& alphabet) {
  std::vector<CharSet> sets;
  sets.reserve(network.sets.size());
  for (const CharSet& set : network.sets) sets.push_back(set & alphabet);
  const std::vector<bool> is_live = find_live(network.nodes, sets);

  Network kept{.bounds = network.bounds};
  std::vector<NodeId> new_ids(network.nodes.size(), fail_node);
  new_ids[finish_node] = finish_node;
  const auto keep = [&](NodeId id) {
    if (is_live[id] && new_ids[id] == fail_node) {
      new_ids[id] = static_cast<NodeId>(kept.nodes.size());
      kept.nodes.push_back(network.nodes[id]);
    }
    return new_ids[id];
  };
  std::vector<int> new_sets(sets.size(), -1);
  kept.start = keep(network.start);
  if (const auto& opening = network.opening; opening && is_live[opening->next])
    kept.opening = {opening->token, keep(opening->next)};
  for (std::size_t id = finish_node + 1; id < kept.nodes.size(); ++id) {
    Node node = kept.nodes[id];
    node.next = keep(node.next);
    node.other = keep(node.other);
    if (node.kind == Kind::character) {
      int& index = new_sets[node.detail];
      if (index < 0) {
        index = static_cast<int>(kept.sets.size());
        kept.sets.push_back(sets[node.detail]);
      }
      node.detail = index;
    }
    kept.nodes[id] = node;
  }
  return kept;
}

}  // namespace troupe::grammar
