#include "tools/cli/json_flags.hpp"

#include <boost/json/value.hpp>
#include <yaml-cpp/yaml.h>

#include "core/support/json.hpp"

namespace troupe {
namespace {

void merge_objects(boost::json::object& target, const boost::json::object& addition) {
  for (const auto& [key, value] : addition) {
    boost::json::value& held = target[key];
    if (held.is_object() && value.is_object()) {
      merge_objects(held.get_object(), value.get_object());
    } else {
      held = value;
    }
  }
}

boost::json::value json_or_string(std::string_view text) try {
  return parse_json(text);
} catch (const JsonError&) {
  return boost::json::string(text);
}

/// An alias can make a node hold itself, so the depth has a bound.
boost::json::value value_of_yaml(const YAML::Node& node, int depth_left) {
  if (depth_left == 0) throw YAML::Exception(node.Mark(), "the value is nested too deeply");
  if (node.IsMap()) {
    boost::json::object members;
    for (const auto& entry : node)
      members[entry.first.as<std::string>()] = value_of_yaml(entry.second, depth_left - 1);
    return members;
  }
  if (node.IsSequence()) {
    boost::json::array elements;
    for (const YAML::Node& element : node)
      elements.push_back(value_of_yaml(element, depth_left - 1));
    return elements;
  }
  if (node.IsNull()) return nullptr;
  if (node.Tag() == "!") return boost::json::string(node.Scalar());  // It was in quotes.
  bool is_on = false;
  if (node.Scalar().size() > 1 && YAML::convert<bool>::decode(node, is_on)) return is_on;
  return json_or_string(node.Scalar());
}

}  // namespace

void merge_json(std::string& target, std::string_view addition) {
  const boost::json::value added = parse_json(addition);
  if (!added.is_object()) throw JsonError("it is not an object");
  boost::json::value merged = parse_json(target.empty() ? "{}" : target);
  merge_objects(merged.get_object(), added.get_object());
  target = to_json_text(merged);
}

std::string json_at_path(std::string_view path, std::string_view value) {
  boost::json::value whole;
  boost::json::value* place = &whole;
  for (std::size_t start = 0; start <= path.size();) {
    const std::size_t end = std::min(path.find('.', start), path.size());
    place = &place->emplace_object()[path.substr(start, end - start)];
    start = end + 1;
  }
  *place = json_or_string(value);
  return to_json_text(whole);
}

std::string json_of_yaml(const YAML::Node& node) {
  return to_json_text(value_of_yaml(node, 16));
}

}  // namespace troupe
