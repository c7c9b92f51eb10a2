#include "api/chat/tool_schema.hpp"

#include <set>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

/// Makes the references of a schema that was its own document hold at `place` in another.
void move_references(json::value& schema, const std::string& place) {
  if (json::array* schemas = schema.if_array()) {
    for (json::value& each : *schemas) move_references(each, place);
  }
  if (!schema.is_object()) return;
  for (json::key_value_pair& member : schema.get_object()) {
    const std::string_view key = member.key();
    json::value& value = member.value();
    const bool holds_names =
        key == "properties" || key == "patternProperties" || key == "$defs" || key == "definitions";
    if (key == "$ref" && value.is_string() && value.get_string().starts_with('#')) {
      value.get_string().replace(0, 1, place);
    } else if (holds_names && value.is_object()) {
      for (json::key_value_pair& named : value.get_object()) move_references(named.value(), place);
    } else if (key != "const" && key != "enum") {
      move_references(value, place);
    }
  }
}

json::value arguments_schema(const json::value& parameters, const std::string& place) {
  json::object given = parameters.is_object() ? parameters.get_object() : json::object();
  if (given.empty()) given["additionalProperties"] = false;
  given.erase("$id");
  json::value schema = std::move(given);
  move_references(schema, place);
  return schema;
}

json::object call_schema(const json::value& name, std::string_view arguments_key,
                         const std::string& place) {
  json::object schema{{"type", "object"}, {"additionalProperties", false}};
  schema["required"] = json::array{"name", arguments_key};
  json::object& properties = schema["properties"].emplace_object();
  properties["name"].emplace_object()["const"] = name;
  properties[arguments_key] = json::object{{"type", "object"}, {"$ref", place}};
  return schema;
}

/// The tool's name, so that an error shows it, if it is short and needs no escape in a reference.
std::string definition_key(std::string_view name, std::size_t index) {
  constexpr std::size_t max_bytes = 64;
  const bool is_plain = name.size() <= max_bytes && name.find_first_of("~/%.") == name.npos;
  return is_plain ? std::string(name) : "tools." + std::to_string(index);
}

}  // namespace

std::string schema_of_calls(const json::array& tools, std::string_view arguments_key,
                            bool is_list) {
  json::object definitions;
  json::array calls;
  std::set<std::string_view> names;
  for (const json::value& tool : tools) {
    const json::value& function = tool.at("function");
    const std::string_view name = function.at("name").as_string();
    if (!names.insert(name).second) continue;
    const std::string key = definition_key(name, calls.size());
    const std::string place = "#/$defs/" + key;
    definitions[key] = arguments_schema(function.at("parameters"), place);
    calls.push_back(call_schema(function.at("name"), arguments_key, place));
  }
  json::object schema;
  if (is_list) schema = {{"type", "array"}, {"minItems", 1}};
  (is_list ? schema["items"].emplace_object() : schema)["anyOf"] = std::move(calls);
  schema["$defs"] = std::move(definitions);
  return to_json_text(std::move(schema));
}

}  // namespace troupe
