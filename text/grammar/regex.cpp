#include "text/grammar/regex.hpp"

#include <algorithm>
#include <ranges>

#include "text/grammar/determinize.hpp"
#include "text/grammar/regex_parser.hpp"
#include "text/grammar/regular.hpp"

namespace troupe::grammar {
namespace {

NodeId build(Builder& builder, const Regex& regex, NodeId next);

/// Optional rounds nest, as in (x(x)?)?, so that few are open at once.
NodeId build_repetition(Builder& builder, const Regex& body, Bounds count, NodeId next) {
  NodeId start = next;
  if (count.max == unbounded) {
    start = builder.add({});
    builder.define(start, jump_to(builder.fork(next, build(builder, body, start))));
  } else {
    for (int i = count.min; i < count.max; ++i)
      start = builder.fork(next, build(builder, body, start));
  }
  for (int i = 0; i < count.min; ++i) start = build(builder, body, start);
  return start;
}

NodeId build(Builder& builder, const Regex& regex, NodeId next) {
  switch (regex.kind) {
    case Regex::Kind::character:
      return builder.add({.kind = Node::Kind::character, .detail = regex.set, .next = next});
    case Regex::Kind::start:
      return builder.add({.kind = Node::Kind::at_start, .next = next});
    case Regex::Kind::end:
      return builder.add({.kind = Node::Kind::at_end, .next = next});
    case Regex::Kind::repetition:
      builder.spend(1);
      return build_repetition(builder, regex.parts[0], regex.count, next);
    case Regex::Kind::sequence:
      builder.spend(1);
      for (const Regex& part : regex.parts | std::views::reverse) next = build(builder, part, next);
      return next;
    case Regex::Kind::alternatives:
      break;
  }
  NodeId ways = fail_node;
  for (const Regex& part : regex.parts) ways = builder.fork(ways, build(builder, part, next));
  return ways;
}

bool has_anchor(const Regex& regex) {
  return regex.kind == Regex::Kind::start || regex.kind == Regex::Kind::end ||
         std::ranges::any_of(regex.parts, has_anchor);
}

/// Follows each way with a note of whether it has read anything, and whether it has passed a `$`.
NodeId resolve_anchors(Builder& builder, NodeId start) {
  constexpr int has_read = 1;
  constexpr int has_ended = 2;
  return derive(builder, start, 0, [&](NodeId id, int seen, auto node_for) {
    Node node = builder[id];
    switch (node.kind) {
      case Node::Kind::at_start:
        return (seen & has_read) != 0 ? Node{} : jump_to(node_for(node.next, seen));
      case Node::Kind::at_end:
        return jump_to(node_for(node.next, seen | has_ended));
      case Node::Kind::character:
        if ((seen & has_ended) != 0) return Node{};
        node.next = node_for(node.next, has_read);
        return node;
      default:
        return jump_to(finish_node);
    }
  });
}

NodeId finish_pattern(Builder& builder, const Regex& regex, NodeId start) {
  return determinize(builder, has_anchor(regex) ? resolve_anchors(builder, start) : start);
}

}  // namespace

NodeId texts_matching(Builder& builder, std::string_view pattern) {
  const Regex regex = parse_regex(builder, pattern);
  return finish_pattern(builder, regex, build(builder, regex, finish_node));
}

NodeId texts_containing(Builder& builder, std::string_view pattern) {
  const Regex regex = parse_regex(builder, pattern);
  const NodeId start = builder.run_of(CharSet::all(), build(builder, regex, any_text(builder)));
  return finish_pattern(builder, regex, start);
}

}  // namespace troupe::grammar
