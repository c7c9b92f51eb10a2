#include "text/grammar/regex.hpp"

#include <algorithm>
#include <ranges>

#include "text/grammar/determinize.hpp"
#include "text/grammar/lookahead.hpp"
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
    case Regex::Kind::ahead:
    case Regex::Kind::not_ahead:
      return builder.add(
          {.kind = regex.kind == Regex::Kind::ahead ? Node::Kind::ahead : Node::Kind::not_ahead,
           .next = next,
           .other = build(builder, regex.parts[0], any_text(builder))});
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

bool has_assertion(const Regex& regex) {
  return regex.kind == Regex::Kind::start || regex.kind == Regex::Kind::end ||
         regex.kind == Regex::Kind::ahead || regex.kind == Regex::Kind::not_ahead ||
         std::ranges::any_of(regex.parts, has_assertion);
}

/// Follows each way with a note of whether it has read anything, and whether it has passed a `$`.
/// The result is deterministic.
NodeId resolve_assertions(Builder& builder, NodeId start, bool is_at_start) {
  constexpr int has_read = 1;
  constexpr int has_ended = 2;
  bool looks_ahead = false;
  const auto resolve = [&](NodeId id, int seen, auto node_for) {
    Node node = builder[id];
    switch (node.kind) {
      case Node::Kind::at_start:
        return (seen & has_read) != 0 ? Node{} : jump_to(node_for(node.next, seen));
      case Node::Kind::at_end:
        return jump_to(node_for(node.next, seen | has_ended));
      case Node::Kind::ahead:
      case Node::Kind::not_ahead: {
        looks_ahead = true;
        const NodeId rests = resolve_assertions(builder, node.other, (seen & has_read) == 0);
        return Node{.kind = Node::Kind::ahead,
                    .next = node_for(node.next, seen),
                    .other = node.kind == Node::Kind::ahead ? rests : complement(builder, rests)};
      }
      case Node::Kind::character:
        if ((seen & has_ended) != 0) return Node{};
        node.next = node_for(node.next, has_read);
        return node;
      default:
        return jump_to(finish_node);
    }
  };
  NodeId texts = derive(builder, start, is_at_start ? 0 : has_read, resolve);
  if (looks_ahead) texts = resolve_lookaheads(builder, texts);
  return determinize(builder, without_dead_ends(builder, texts));
}

NodeId finish_pattern(Builder& builder, const Regex& regex, NodeId start) {
  return has_assertion(regex) ? resolve_assertions(builder, start, /*is_at_start=*/true)
                              : determinize(builder, start);
}

}  // namespace

NodeId texts_matching(Builder& builder, std::string_view pattern) {
  const Regex regex = parse_regex(builder, pattern, Reading::sure);
  return finish_pattern(builder, regex, build(builder, regex, finish_node));
}

NodeId texts_containing(Builder& builder, std::string_view pattern, Reading reading) {
  const Regex regex = parse_regex(builder, pattern, reading);
  const NodeId start = builder.run_of(CharSet::all(), build(builder, regex, any_text(builder)));
  return finish_pattern(builder, regex, start);
}

}  // namespace troupe::grammar
