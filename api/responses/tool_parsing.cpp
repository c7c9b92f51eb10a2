#include "api/responses/tool_parsing.hpp"

#include <utility>

#include <boost/json/value.hpp>

#include "api/chat/tool_parsing.hpp"
#include "core/support/json.hpp"

namespace troupe::responses {
namespace {

namespace json = boost::json;

constexpr std::string_view custom_parameters = R"({"type": "object",
  "properties": {"input": {"type": "string", "description": "The text for the tool."}},
  "required": ["input"], "additionalProperties": false})";

/// A template knows no namespaces, so each tool in one gets its description.
void describe_space(const std::string& description, json::object& function) {
  if (description.empty()) return;
  const json::string* own = function.at("description").if_string();
  function["description"] = own == nullptr ? description : description + '\n' + std::string(*own);
}

/// `space` is absent for a tool that is in no namespace.
void add_tool(const Field& given, const Field& space, ToolUse& use, ToolNames& names) {
  const std::string type = *given.required()["type"].required().string();
  if (type != "function" && type != "custom")
    given["type"].expect("function, custom or namespace: this server runs no tools of its own");
  json::object tool = parse_tool(given, "parameters");
  json::object& function = tool.at("function").as_object();
  const ToolName known{*given["name"].string(), space["name"].string().value_or(""),
                       type == "custom"};
  if (known.is_custom) {
    if (given["format"]["type"].string().value_or("text") != "text")
      given["format"]["type"].expect("\"text\", the only format that is supported");
    function["parameters"] = parse_json(custom_parameters);
  }
  const std::string name = function_name(known.space, known.name);
  describe_space(space["description"].string().value_or(""), function);
  function["name"] = name;
  if (!names.emplace(name, known).second) given["name"].expect("a name that no other tool has");
  use.tools.push_back(std::move(tool));
}

/// A tool in a namespace may be chosen by its own name, if that is not another's too.
void choose(const Field& choice, const ToolNames& names, ToolUse& use) {
  if (const auto type = choice["type"].required().string(); type != "function" && type != "custom")
    choice["type"].expect(R"("function" or "custom")");
  use.name_tool(choice["name"]);
  if (names.contains(use.name)) return;
  const std::string wanted = use.name;
  int num_found = 0;
  for (const auto& [name, known] : names) {
    if (known.name != wanted) continue;
    if (++num_found > 1)
      choice["name"].fail("is in several namespaces; write it as namespace__name");
    use.name = name;
  }
}

}  // namespace

std::string function_name(std::string_view space, std::string_view name) {
  return std::string(space).append(space.empty() ? "" : "__").append(name);
}

ToolUse parse_tool_use(const Field& body, ToolNames& names) {
  ToolUse use{.choice = parse_tool_choice(body["tool_choice"]),
              .parallel_calls = body["parallel_tool_calls"].boolean().value_or(true)};
  const json::value none = json::object();
  const Field no_space = Field(none).if_on();
  for (const Field& given : body["tools"].elements()) {
    const std::string type = given["type"].string().value_or("");
    if (type == "namespace") {
      given["name"].required();
      for (const Field& inner : given["tools"].elements()) add_tool(inner, given, use, names);
    } else if (!type.starts_with(
                   "web_search")) {  // Agents offer it unasked, and vLLM leaves it out.
      add_tool(given, no_space, use, names);
    }
  }
  if (use.choice == ToolChoice::named) choose(body["tool_choice"], names, use);
  return use;
}

}  // namespace troupe::responses
