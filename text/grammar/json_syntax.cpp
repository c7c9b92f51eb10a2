#include "text/grammar/json_syntax.hpp"

#include <cmath>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "text/grammar/regex.hpp"
#include "text/grammar/regular.hpp"

namespace troupe::grammar {
namespace {

constexpr std::string_view white_space_pattern = R"( |\n[ \t]{0,40})";
/// A surrogate comes only as half of a pair.
constexpr std::string_view escape_pattern =
    R"(\\(["\\/bfnrt]|u([0-9a-cefA-CEF][0-9a-fA-F]|[dD][0-7]|)"
    R"([dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F])[0-9a-fA-F]{2}))";

CharSet must_be_escaped() {
  return CharSet::between(0, 0x1F) | CharSet::of(U"\"\\");
}

}  // namespace

NodeId JsonSyntax::white_space() {
  if (white_space_ == fail_node) white_space_ = texts_matching(builder_, white_space_pattern);
  return white_space_;
}

NodeId JsonSyntax::gap(NodeId next) {
  return builder_.fork(next, builder_.call(white_space(), next));
}

NodeId JsonSyntax::colon(NodeId next) {
  return builder_.character(':', builder_.fork(next, builder_.character(' ', next)));
}

NodeId JsonSyntax::open(char bracket, NodeId members, NodeId if_empty) {
  const NodeId at_once = builder_.character(bracket == '[' ? ']' : '}', if_empty);
  return builder_.character(bracket, gap(builder_.fork(members, at_once)));
}

NodeId JsonSyntax::any_string(Bounds length, NodeId next) {
  if (any_escape_ == fail_node) any_escape_ = texts_matching(builder_, escape_pattern);
  const Spelling any{builder_.intern(CharSet::all() - must_be_escaped()), any_escape_};
  const auto character = [&](NodeId then) { return spell(any, then); };
  return builder_.character('"', builder_.repeat(length, character, builder_.character('"', next)));
}

NodeId JsonSyntax::string_of(NodeId texts, NodeId next) {
  const NodeId end = close_string(next);
  return open_string(derive(builder_, writable_among(texts), 0, [&](NodeId id, int, auto node_for) {
    const Node node = builder_[id];
    if (node.kind == Node::Kind::finish) return jump_to(end);
    return jump_to(spell(spelling_of(node.detail), node_for(node.next, 0)));
  }));
}

NodeId JsonSyntax::short_string_of(NodeId texts, int max_length) {
  if (max_length == unbounded) return string_of(texts, finish_node);
  texts = writable_among(texts);
  const CharSet& alphabet = builder_.alphabet();
  const auto distances = distances_to_end(
      builder_, texts,
      alphabet.covers({'!', '~'}) ? alphabet | must_be_escaped() : alphabet - must_be_escaped());
  if (!distances.contains(texts) || distances.at(texts) > max_length) return fail_node;
  const NodeId end = close_string(finish_node);
  const NodeId counted = derive(builder_, texts, 0, [&](NodeId id, int, auto node_for) {
    const Node node = builder_[id];
    if (node.kind == Node::Kind::finish) return jump_to(end);
    if (!distances.contains(id)) return Node{};
    return Node{.kind = Node::Kind::count,
                .detail = distances.at(id),
                .next = spell(spelling_of(node.detail), node_for(node.next, 0))};
  });
  return open_string(
      builder_.add({.kind = Node::Kind::limit, .detail = max_length, .next = counted}));
}

NodeId JsonSyntax::name(std::string_view name, NodeId next) {
  return builder_.literal(to_json_text(boost::json::string_view(name)), colon(next));
}

NodeId JsonSyntax::other_name(std::optional<NodeId> texts, NodeId next) {
  return texts ? string_of(*texts, next) : any_string({}, next);
}

NodeId JsonSyntax::scalars(std::vector<std::string> texts) {
  return one_of(builder_, std::move(texts));
}

NodeId JsonSyntax::value(const boost::json::value& value, NodeId next) {
  if (const auto* array = value.if_array()) {
    if (array->empty()) return open('[', fail_node, next);
    NodeId rest = close(']', next);
    for (const auto& element : *array | std::views::reverse) {
      rest = this->value(element, rest);
      if (&element != array->begin()) rest = comma(rest);
    }
    return open('[', rest, fail_node);
  }
  if (const auto* object = value.if_object()) {
    if (object->empty()) return open('{', fail_node, next);
    NodeId rest = close('}', next);
    for (const auto& member : *object | std::views::reverse) {
      rest = name(member.key(), this->value(member.value(), rest));
      if (&member != object->begin()) rest = comma(rest);
    }
    return open('{', rest, fail_node);
  }
  if (value.is_double() && !std::isfinite(value.get_double())) return fail_node;
  return builder_.literal(to_json_text(value), next);
}

JsonSyntax::Spelling JsonSyntax::spelling_of(int set) {
  const auto [place, is_new] = spellings_.try_emplace(set);
  if (!is_new) return place->second;
  const CharSet special = builder_.set(set) & must_be_escaped();
  const int special_set = builder_.intern(special);
  Spelling& spelling = place->second;
  spelling.unescaped = builder_.intern(builder_.set(set) - special);
  if (special.empty()) return spelling;
  if (special_set != set) {  // Most broad sets can share one rule.
    spelling.escaped = spelling_of(special_set).escaped;
    return spelling;
  }
  std::vector<std::string> escapes;
  for (const CharRange range : special.ranges()) {
    for (char32_t character = range.first; character <= range.last; ++character) {
      const std::string quoted = quote(std::string(1, static_cast<char>(character)));
      escapes.push_back(quoted.substr(1, quoted.size() - 2));
    }
  }
  spelling.escaped = one_of(builder_, std::move(escapes));
  return spelling;
}

NodeId JsonSyntax::spell(Spelling spelling, NodeId next) {
  const Node unescaped{.kind = Node::Kind::character, .detail = spelling.unescaped, .next = next};
  return builder_.fork(builder_.add(unescaped), builder_.call(spelling.escaped, next));
}

}  // namespace troupe::grammar
