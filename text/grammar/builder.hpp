// Builds a network from the end of the text to its start, within a budget of work.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/network.hpp"

namespace troupe::grammar {

struct CompileLimits {
  std::int64_t max_work = 0;  ///< A unit is about one node.
  int max_nesting = 0;
};

/// A node stands for the texts that lead from it to `finish_node`. Every method may throw
/// OutOfWork.
class Builder {
 public:
  /// `alphabet` holds the characters that the model can write.
  Builder(CompileLimits limits, CharSet alphabet)
      : limits_(limits), alphabet_(std::move(alphabet)) {}

  int max_nesting() const { return limits_.max_nesting; }
  const CharSet& alphabet() const { return alphabet_; }
  void spend(std::int64_t work);
  std::int64_t work_left() const { return limits_.max_work - work_; }

  NodeId add(const Node& node);
  /// Gives meaning to a node that was added empty, so that others could lead to it.
  void define(NodeId id, const Node& node) { network_.nodes[id] = node; }
  /// By value, since adding moves the nodes.
  Node operator[](NodeId id) const { return network_.nodes[id]; }

  int size() const { return static_cast<int>(network_.nodes.size()); }

  int intern(const CharSet& set);
  const CharSet& set(int index) const { return *sets_[index]; }

  NodeId character(const CharSet& set, NodeId next);
  NodeId character(char32_t character, NodeId next);
  /// `text` must be valid UTF-8.
  NodeId literal(std::string_view text, NodeId next);
  NodeId fork(NodeId first, NodeId second);
  NodeId call(NodeId rule, NodeId next);
  /// Any number of characters of the set.
  NodeId run_of(const CharSet& set, NodeId next);
  /// `body` builds one round of the loop in front of the node that it is given. If no text can
  /// pass through it, none may reach the loop either.
  NodeId repeat(Bounds bounds, const std::function<NodeId(NodeId)>& body, NodeId next);

  /// Copies a network that another builder made, and gives its start.
  NodeId adopt(const Network& network);

  Network finish(NodeId start) &&;

 private:
  CompileLimits limits_;
  CharSet alphabet_;
  std::int64_t work_ = 0;
  Network network_;
  std::map<CharSet, int> set_indices_;
  std::vector<const CharSet*> sets_;  ///< The keys of `set_indices_`, by index.
};

/// A node that only leads to another.
constexpr Node jump_to(NodeId next) {
  return {.kind = Node::Kind::fork, .next = next};
}

}  // namespace troupe::grammar
