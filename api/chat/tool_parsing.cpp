#include "api/chat/tool_parsing.hpp"

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

/// The function of a tool or of a call, which is sure to have a name.
Field function_of(const Field& entry) {
  if (entry.required()["type"].string().value_or("function") != "function")
    entry["type"].expect("\"function\", the only kind of tool that is supported");
  Field function = entry["function"].required();
  if (function["name"].required().string()->empty()) function["name"].fail("must not be empty");
  return function;
}

json::value parse_arguments(const Field& arguments, int max_nesting) {
  if (!arguments.is_on()) return json::object();
  if (arguments.json().is_object()) return arguments.json();
  try {
    json::value parsed = parse_json(*arguments.string(), max_nesting, "--max-nesting");
    if (parsed.is_null()) parsed.emplace_object();
    return parsed;
  } catch (const JsonError& error) {
    arguments.fail(fmt::format("is not valid JSON: {}", error.what()));
  }
}

}  // namespace

json::array parse_tools(const Field& tools) {
  json::array parsed;
  for (const Field& entry : tools.elements()) {
    const Field given = function_of(entry);
    const Field parameters = given["parameters"];
    if (parameters && !parameters.json().is_object()) parameters.expect("a JSON schema");
    const std::optional<std::string> description = given["description"].string();

    json::object tool{{"type", "function"}};
    json::object& function = tool["function"].emplace_object();
    function["name"] = given["name"].json();
    function["description"] = description ? json::value(*description) : json::value();
    function["parameters"] = parameters ? parameters.json() : json::value();
    if (const auto strict = given["strict"].boolean()) function["strict"] = *strict;
    parsed.push_back(std::move(tool));
  }
  return parsed;
}

json::array parse_past_calls(const Field& calls, int max_nesting) {
  json::array parsed;
  for (const Field& entry : calls.elements()) {
    json::value arguments = parse_arguments(function_of(entry)["arguments"], max_nesting);
    parsed.push_back(entry.json());
    parsed.back().at("function").as_object()["arguments"] = std::move(arguments);
  }
  return parsed;
}

}  // namespace troupe
