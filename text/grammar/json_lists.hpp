// The entries of arrays and objects: their order, their number and the commas between them.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "text/grammar/json_syntax.hpp"

namespace troupe::grammar {

/// An entry that is written at most once.
struct ListEntry {
  NodeId rule = fail_node;
  bool is_required = false;
  std::vector<std::size_t> needs;  ///< The entries without which it may not be written.
};

/// Each method builds a rule, brackets included. `size` bounds the number of entries.
class JsonLists {
 public:
  JsonLists(Builder& builder, JsonSyntax& syntax) : builder_(builder), syntax_(syntax) {}

  /// An array with one of each rule in turn, and then more of the last.
  NodeId in_turn(std::span<const NodeId> rules, Bounds size);

  /// Some of the entries in their order, and then any number of `other`. Those may repeat a name,
  /// so only the first counts towards the minimum.
  NodeId in_order(char bracket, std::span<const ListEntry> entries, NodeId other, Bounds size);

  /// Not a rule, but the end of one for an entry: one `other` may follow that entry.
  NodeId then_at_most_one(NodeId other);

  /// Whether `in_any_order` stays small: it has a state for each set of values written.
  static bool can_permute(std::size_t num_values, Bounds size);
  /// An array with each value at most once.
  NodeId in_any_order(std::size_t num_values, Bounds size,
                      const std::function<NodeId(std::size_t value, std::size_t place)>& rule_for);

 private:
  NodeId series(Bounds count, NodeId rule, NodeId next);
  NodeId write(NodeId rule, int count, Bounds size, NodeId next);

  Builder& builder_;
  JsonSyntax& syntax_;
};

}  // namespace troupe::grammar
