#include "text/grammar/json_lists.hpp"

#include <algorithm>
#include <compare>
#include <map>
#include <set>
#include <utility>

namespace troupe::grammar {
namespace {

/// The bounds on what is left once `count` are written. The maximum may turn negative.
Bounds after(Bounds bounds, int count) {
  return {std::max(bounds.min - count, 0),
          bounds.max == unbounded ? unbounded : bounds.max - count};
}

bool is_within(Bounds bounds, int count) {
  return count >= bounds.min && count <= bounds.max;
}

/// What the entries so far mean for those to come.
struct ListProgress {
  int count = 0;  ///< As far as it matters.
  std::set<std::size_t> due;
  std::set<std::size_t> barred;

  auto operator<=>(const ListProgress&) const = default;
};

}  // namespace

NodeId JsonLists::in_turn(std::span<const NodeId> rules, Bounds size) {
  const NodeId close = syntax_.close(']', finish_node);
  // The first item that the loop could write stands before it, so that a schema which nothing
  // satisfies cuts the loop off.
  const int last = static_cast<int>(rules.size()) - 1;
  NodeId rest = series(after(size, last + 1), rules.back(), close);
  for (int index = last; index >= 0; --index) {
    rest = index < size.max ? builder_.call(rules[index], rest) : fail_node;
    if (index > 0)
      rest = builder_.fork(syntax_.comma(rest), is_within(size, index) ? close : fail_node);
  }
  return syntax_.open('[', rest, size.min == 0 ? finish_node : fail_node);
}

/// There is a node for each place in the list and each progress with which it can be reached.
NodeId JsonLists::in_order(char bracket, std::span<const ListEntry> entries, NodeId other,
                           Bounds size) {
  const int num_entries = static_cast<int>(entries.size());
  if (other == fail_node && size.max >= num_entries) size.max = unbounded;
  const int top = std::max(std::min(size.max == unbounded ? size.min : size.max, num_entries), 1);
  std::vector<std::vector<std::size_t>> needed_by_later(entries.size());
  for (std::size_t index = 0; index < entries.size(); ++index) {
    for (const std::size_t need : entries[index].needs) {
      if (need < index) needed_by_later[need].push_back(index);
    }
  }

  const NodeId start = builder_.add({});
  std::map<ListProgress, NodeId> places{{{}, start}};
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const ListEntry& entry = entries[index];
    std::map<ListProgress, NodeId> later;
    const auto node_for = [&](ListProgress progress) {
      builder_.spend(std::ssize(progress.due) + std::ssize(progress.barred) +
                     std::ssize(entry.needs));
      const auto [place, is_new] = later.try_emplace(std::move(progress));
      if (is_new) place->second = builder_.add({});
      return place->second;
    };
    for (const auto& [progress, id] : places) {
      ListProgress skipped = progress;
      const bool is_due = skipped.due.erase(index) > 0 || entry.is_required;
      const bool is_barred = skipped.barred.erase(index) > 0 || entry.rule == fail_node;
      Node node{.kind = Node::Kind::fork};
      if (!is_barred && progress.count < size.max) {
        ListProgress written = skipped;
        written.count = std::min(progress.count + 1, top);
        for (const std::size_t need : entry.needs) {
          if (need > index && !entries[need].is_required) written.due.insert(need);
        }
        node.next = write(entry.rule, progress.count, size, node_for(std::move(written)));
      }
      if (!is_due) {
        builder_.spend(std::ssize(needed_by_later[index]));
        skipped.barred.insert(needed_by_later[index].begin(), needed_by_later[index].end());
        node.other = node_for(std::move(skipped));
      }
      builder_.define(id, node);
    }
    places = std::move(later);
  }

  const NodeId close = syntax_.close(bracket == '[' ? ']' : '}', finish_node);
  for (const auto& [progress, id] : places) {
    const int count = progress.count;
    const Bounds more = after(size, count + 1);
    const bool may_go_on = other != fail_node && more.min == 0;
    builder_.define(id, {.kind = Node::Kind::fork,
                         .next = count > 0 && is_within(size, count) ? close : fail_node,
                         .other = may_go_on ? write(other, count, size, series(more, other, close))
                                            : fail_node});
  }
  const bool may_be_empty = size.min == 0 && std::ranges::none_of(entries, &ListEntry::is_required);
  return syntax_.open(bracket, start, may_be_empty ? finish_node : fail_node);
}

NodeId JsonLists::then_at_most_one(NodeId other) {
  if (other == fail_node) return finish_node;
  return builder_.fork(finish_node, write(other, 1, {}, finish_node));
}

bool JsonLists::can_permute(std::size_t num_values, Bounds size) {
  constexpr std::size_t max_moves = 25'000;  // Enough for any number of 12 values.
  std::size_t num_moves = 0;
  std::size_t num_sets = 1;
  for (std::size_t count = 0; count < num_values && std::cmp_less(count, size.max); ++count) {
    num_moves += num_sets * (num_values - count);
    if (num_moves > max_moves) return false;
    num_sets = num_sets * (num_values - count) / (count + 1);
  }
  return true;
}

NodeId JsonLists::in_any_order(std::size_t num_values, Bounds size,
                               const std::function<NodeId(std::size_t, std::size_t)>& rule_for) {
  const NodeId close = syntax_.close(']', finish_node);
  const NodeId start = builder_.add({});
  std::map<std::vector<std::size_t>, NodeId> places{{{}, start}};  // By the values written.
  for (int count = 0; !places.empty(); ++count) {
    std::map<std::vector<std::size_t>, NodeId> later;
    for (const auto& [written, id] : places) {
      NodeId ways = fail_node;
      for (std::size_t value = 0; value < num_values && count < size.max; ++value) {
        if (std::ranges::binary_search(written, value)) continue;
        std::vector<std::size_t> more = written;
        more.insert(std::ranges::lower_bound(more, value), value);
        const auto [place, is_new] = later.try_emplace(std::move(more));
        if (is_new) place->second = builder_.add({});
        ways = builder_.fork(ways, builder_.call(rule_for(value, written.size()), place->second));
      }
      if (count > 0)
        ways = builder_.fork(syntax_.comma(ways), is_within(size, count) ? close : fail_node);
      builder_.define(id, jump_to(ways));
    }
    places = std::move(later);
  }
  return syntax_.open('[', start, size.min == 0 ? finish_node : fail_node);
}

/// So many of the rule, each after a comma.
NodeId JsonLists::series(Bounds count, NodeId rule, NodeId next) {
  return builder_.repeat(
      count, [&](NodeId loop) { return syntax_.comma(builder_.call(rule, loop)); }, next);
}

/// One more after `count` entries.
NodeId JsonLists::write(NodeId rule, int count, Bounds size, NodeId next) {
  const NodeId written = count < size.max ? builder_.call(rule, next) : fail_node;
  return count == 0 ? written : syntax_.comma(written);
}

}  // namespace troupe::grammar
