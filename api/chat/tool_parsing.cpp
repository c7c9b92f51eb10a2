#include "api/chat/tool_parsing.hpp"

#include <algorithm>

#include <boost/json/value.hpp>

#include "api/chat/json_member.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

/// The function of a tool or of a call, which is sure to have a name.
Field function_of(const Field& entry) {
  if (entry.required()["type"].string().value_or("function") != "function")
    entry["type"].expect("\"function\", the only kind of tool that is supported");
  Field function = entry["function"].required();
  function["name"].required().string();
  return function;
}

/// The client's own text, since parsing it would round integers of more than 64 bits.
std::string arguments_text(const Field& arguments, int max_nesting) {
  if (arguments && arguments.json().is_object()) return to_json_text(arguments.json());
  if (!arguments || !arguments.json().is_string()) return "{}";
  constexpr int depth_in_message = 4;  // The message, its calls, the call and its function.
  const std::string text = *arguments.string();
  try {
    const int max_depth = std::max(max_nesting - depth_in_message, 1);
    return parse_json(text, max_depth).is_object() ? text.substr(text.find('{')) : "{}";
  } catch (const JsonError&) {
    return "{}";
  }
}

}  // namespace

json::object parse_tool(const Field& given, std::string_view schema_key) {
  if (given.required()["name"].required().string()->empty())
    given["name"].fail("must not be empty");
  const Field parameters = given[schema_key];
  if (parameters && !parameters.json().is_object()) parameters.expect("a JSON schema");
  const std::optional<std::string> description = given["description"].string();

  json::object tool{{"type", "function"}};
  json::object& function = tool["function"].emplace_object();
  function["name"] = given["name"].json();
  function["description"] = description ? json::value(*description) : json::value();
  function["parameters"] = parameters ? parameters.json() : json::value();
  if (const auto strict = given["strict"].boolean()) function["strict"] = *strict;
  return tool;
}

json::array parse_tools(const Field& tools) {
  json::array parsed;
  for (const Field& entry : tools.elements())
    parsed.push_back(parse_tool(function_of(entry), "parameters"));
  return parsed;
}

std::string with_past_calls(const json::object& fields, const Field& calls, int max_nesting) {
  std::string list = "[";
  for (const Field& entry : calls.elements()) {
    const Field function = function_of(entry);
    const std::string text = with_member(function.json().get_object(), "arguments",
                                         arguments_text(function["arguments"], max_nesting));
    list.append(list.size() > 1 ? "," : "")
        .append(with_member(entry.json().get_object(), "function", text));
  }
  return with_member(fields, "tool_calls", list + ']');
}

}  // namespace troupe
