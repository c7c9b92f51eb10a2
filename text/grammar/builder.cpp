#include "text/grammar/builder.hpp"

#include <span>
#include <utility>

#include "core/support/utf8.hpp"
#include "text/grammar/error.hpp"

namespace troupe::grammar {

using Kind = Node::Kind;

void Builder::spend(std::int64_t work) {
  work_ += work;
  if (work_ > limits_.max_work) throw OutOfWork();
}

NodeId Builder::add(const Node& node) {
  spend(1);
  network_.nodes.push_back(node);
  return static_cast<NodeId>(network_.nodes.size()) - 1;
}

int Builder::intern(const CharSet& set) {
  const auto [place, is_new] = set_indices_.try_emplace(set, static_cast<int>(sets_.size()));
  if (is_new) sets_.push_back(&place->first);
  spend(std::ssize(set.ranges()) / (is_new ? 1 : 32));
  return place->second;
}

NodeId Builder::character(const CharSet& set, NodeId next) {
  if (set.empty() || next == fail_node) return fail_node;
  return add({.kind = Kind::character, .detail = intern(set), .next = next});
}

NodeId Builder::character(char32_t character, NodeId next) {
  return this->character(CharSet::between(character, character), next);
}

NodeId Builder::literal(std::string_view text, NodeId next) {
  while (!text.empty() && next != fail_node) {
    const Utf8Character last = last_character(text);
    next = character(last.code_point, next);
    text.remove_suffix(last.size);
  }
  return next;
}

NodeId Builder::fork(NodeId first, NodeId second) {
  if (first == fail_node || first == second) return second;
  if (second == fail_node) return first;
  return add({.kind = Kind::fork, .next = first, .other = second});
}

NodeId Builder::call(NodeId rule, NodeId next) {
  if (rule == fail_node || next == fail_node) return fail_node;
  return add({.kind = Kind::call, .next = next, .other = rule});
}

NodeId Builder::run_of(const CharSet& set, NodeId next) {
  const NodeId loop = add({});
  define(loop, {.kind = Kind::fork, .next = next, .other = character(set, loop)});
  return loop;
}

NodeId Builder::repeat(Bounds bounds, const std::function<NodeId(NodeId)>& body, NodeId next) {
  if (bounds.min > bounds.max) return fail_node;
  const NodeId loop = add({});
  const auto detail = static_cast<std::int32_t>(network_.bounds.size());
  network_.bounds.push_back(bounds);
  define(loop, {.kind = Kind::repeat, .detail = detail, .next = next, .other = body(loop)});
  return loop;
}

NodeId Builder::adopt(const Network& network) {
  const NodeId shift = size() - (finish_node + 1);
  const auto moved = [&](NodeId id) { return id > finish_node ? id + shift : id; };
  const auto first_bounds = static_cast<std::int32_t>(network_.bounds.size());
  network_.bounds.insert(network_.bounds.end(), network.bounds.begin(), network.bounds.end());
  std::vector<int> sets;
  sets.reserve(network.sets.size());
  for (const CharSet& set : network.sets) sets.push_back(intern(set));
  for (Node node : std::span(network.nodes).subspan(finish_node + 1)) {
    if (node.kind == Kind::character) node.detail = sets[node.detail];
    if (node.kind == Kind::repeat) node.detail += first_bounds;
    node.next = moved(node.next);
    node.other = moved(node.other);
    add(node);
  }
  return moved(network.start);
}

Network Builder::finish(NodeId start) && {
  for (const CharSet* set : sets_) network_.sets.push_back(*set);
  network_.start = start;
  return std::move(network_);
}

}  // namespace troupe::grammar
