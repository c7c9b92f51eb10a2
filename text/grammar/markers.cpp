#include "text/grammar/markers.hpp"

#include <map>
#include <ranges>
#include <set>
#include <vector>

#include "core/support/utf8.hpp"
#include "text/string_automaton.hpp"
#include "text/syntax/pattern.hpp"

namespace troupe::grammar {
namespace {

/// `part` lies in `whole`.
std::string_view before(std::string_view part, std::string_view whole) {
  return whole.substr(0, part.data() - whole.data());
}

NodeId field_of(Builder& builder, const CharSet& set, int max_length, NodeId next) {
  NodeId rest = next;
  for (int length = 1; length < max_length; ++length)
    rest = builder.fork(next, builder.character(set, rest));
  return builder.character(set, rest);
}

}  // namespace

NodeId marker(Builder& builder, std::string_view text, NodeId next) {
  const int first = builder.size();
  const NodeId start = builder.literal(text, next);
  for (NodeId id = first; id < builder.size(); ++id) {
    Node node = builder[id];
    node.is_marker = true;
    builder.define(id, node);
  }
  return start;
}

NodeId marker_pattern(Builder& builder, std::string_view pattern, NodeId next, NodeId any_space) {
  constexpr int max_digits = 4;
  constexpr int max_id_length = 9;
  const CharSet digits = CharSet::between('0', '9');
  const std::vector<PatternPart> parts = parts_of(pattern);
  for (const auto& [kind, text] : parts | std::views::reverse) {
    if (kind == PatternPart::Kind::space) {
      const bool is_loose =
          any_space != fail_node && text == " " && !before(text, pattern).ends_with(':');
      next = builder.fork(next,
                          is_loose ? builder.call(any_space, next) : builder.literal(text, next));
    } else if (kind == PatternPart::Kind::number) {
      next = field_of(builder, digits, max_digits, next);
    } else if (kind == PatternPart::Kind::id) {
      const CharSet letters = CharSet::between('a', 'z') | CharSet::between('A', 'Z');
      next = field_of(builder, digits | letters, max_id_length, next);
    } else {
      next = marker(builder, text, next);
    }
  }
  return next;
}

NodeId free_until(Builder& builder, std::span<const Exit> exits, bool may_end) {
  std::vector<std::string> markers;
  std::set<char32_t> characters;
  for (const Exit& exit : exits) {
    markers.push_back(exit.marker);
    for (std::string_view rest = exit.marker; !rest.empty();)
      characters.insert(take_character(rest));
  }
  const StringAutomaton search(markers);
  std::map<StringAutomaton::State, NodeId> nodes;
  std::vector<StringAutomaton::State> pending;
  const auto node_for = [&](StringAutomaton::State state) {
    if (const auto found = search.match(state)) return exits[*found].next;
    const auto [place, is_new] = nodes.try_emplace(state);
    if (is_new) pending.push_back(state);
    return is_new ? place->second = builder.add({}) : place->second;
  };
  const NodeId start = node_for(StringAutomaton::start);
  while (!pending.empty()) {
    const StringAutomaton::State state = pending.back();
    pending.pop_back();
    NodeId ways = may_end ? finish_node : fail_node;
    const auto add_way = [&](const CharSet& set, NodeId to) {
      const Node way{.kind = Node::Kind::character,
                     .is_free = true,
                     .detail = builder.intern(set),
                     .next = to};
      if (to != fail_node) ways = builder.fork(ways, builder.add(way));
    };
    CharSet others = CharSet::all();
    for (const char32_t character : characters) {
      StringAutomaton::State later = state;
      for (const char byte : to_utf8(character)) later = search.next(later, byte);
      if (later == StringAutomaton::start) continue;
      const CharSet set = CharSet::between(character, character);
      add_way(set, node_for(later));
      others = others - set;
    }
    add_way(others, start);
    builder.define(nodes.at(state), jump_to(ways));
  }
  return start;
}

}  // namespace troupe::grammar
