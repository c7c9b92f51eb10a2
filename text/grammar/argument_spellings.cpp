#include "text/grammar/argument_spellings.hpp"

#include <algorithm>
#include <utility>

#include <boost/json/value.hpp>

#include "text/grammar/markers.hpp"
#include "text/grammar/regular.hpp"
#include "text/syntax/arguments_mender.hpp"
#include "text/syntax/pattern.hpp"

namespace troupe::grammar {

NodeId WordSpelling::scalars(std::vector<std::string> texts) {
  for (const auto& [json, python] :
       {std::pair{"true", "True"}, {"false", "False"}, {"null", "None"}}) {
    if (arguments_.has_python_words && std::ranges::count(texts, json) > 0)
      texts.emplace_back(python);
  }
  return JsonSyntax::scalars(std::move(texts));
}

NodeId BareKeySpelling::name(std::string_view name, NodeId next) {
  if (name.empty() || trimmed(name) != name ||
      name.find_first_of(bytes_not_in_keys(arguments())) != name.npos) {
    return fail_node;
  }
  return marker_pattern(builder(), arguments().before_key, builder().literal(name, colon(next)));
}

NodeId BareKeySpelling::other_name(std::optional<NodeId> texts, NodeId next) {
  const std::string banned = bytes_not_in_keys(arguments());
  const CharSet allowed = CharSet::all() - CharSet::between(0, ' ') -
                          CharSet::of(std::u32string(banned.begin(), banned.end()));
  NodeId keys = builder().character(allowed, builder().run_of(allowed, finish_node));
  if (texts) keys = intersect(builder(), *texts, keys);
  return marker_pattern(builder(), arguments().before_key, builder().call(keys, next));
}

NodeId ParameterSpelling::comma(NodeId next) {
  return marker_pattern(builder(), arguments().separator, next);
}

NodeId ParameterSpelling::colon(NodeId next) {
  return marker_pattern(builder(), arguments().after_key, next);
}

NodeId ParameterSpelling::open(char bracket, NodeId members, NodeId if_empty) {
  return marker_pattern(builder(), arguments().open,
                        builder().fork(members, close(bracket, if_empty)));
}

NodeId ParameterSpelling::close(char /*bracket*/, NodeId next) {
  return marker_pattern(builder(), arguments().close, next);
}

NodeId RawSpelling::any_string(Bounds length, NodeId next) {
  const NodeId texts = bound_length(builder(), any_text(builder()), {.min = length.min});
  const NodeId rule = short_string_of(texts, length.max);
  return next == finish_node ? rule : builder().call(rule, next);
}

NodeId RawSpelling::value(const boost::json::value& value, NodeId next) {
  if (!value.is_string()) return JsonSyntax::value(value, next);
  return string_of(builder().literal(value.get_string(), finish_node), next);
}

NodeId RawSpelling::open_string(NodeId next) {
  return marker(builder(), arguments().quote, builder().literal(arguments().padding, next));
}

NodeId RawSpelling::close_string(NodeId next) {
  next = marker_pattern(builder(), arguments().after_value, next);
  return builder().literal(arguments().padding, marker(builder(), arguments().quote, next));
}

NodeId RawSpelling::writable_among(NodeId texts) {
  return without_dead_ends(builder(), intersect(builder(), texts, writable_));
}

}  // namespace troupe::grammar
