#include "api/anthropic/tool_parsing.hpp"

#include <map>
#include <string>
#include <utility>
#include <vector>

#include <boost/json/value.hpp>

#include "api/chat/tool_parsing.hpp"

namespace troupe::anthropic {
namespace {

namespace json = boost::json;

/// Tools in the order of their first definition. A later one of the same name replaces it.
class ToolList {
 public:
  void define(const Field& given) {
    if (given.required()["type"].string().value_or("custom") != "custom")
      given["type"].expect("\"custom\", the only kind of tool that is supported");
    given["input_schema"].required();
    json::object tool = parse_tool(given, "input_schema");
    tool.at("function").at("parameters").as_object().emplace("type", "object");
    const auto [place, is_new] = places_.emplace(*given["name"].string(), entries_.size());
    if (is_new) entries_.emplace_back();
    entries_[place->second] = {std::move(tool), true};
  }

  void offer(const Field& name, bool is_offered) {
    const auto found = places_.find(*name.required().string());
    if (found == places_.end()) name.expect("the name of one of the tools");
    entries_[found->second].is_offered = is_offered;
  }

  json::array offered() && {
    json::array tools;
    for (Entry& entry : entries_) {
      if (entry.is_offered) tools.push_back(std::move(entry.tool));
    }
    return tools;
  }

 private:
  struct Entry {
    json::object tool;
    bool is_offered = false;
  };

  std::vector<Entry> entries_;
  std::map<std::string, std::size_t> places_;
};

void change_tools(const Field& block, ToolList& tools) {
  const std::optional<std::string> type = block["type"].string();
  if (type != "tool_addition" && type != "tool_removal") return;
  const Field tool = block["tool"].required();
  if (type == "tool_addition" && tool["type"].string() == "tool_definition") {
    tools.define(tool["definition"]);
  } else {
    tools.offer(tool["name"], type == "tool_addition");
  }
}

}  // namespace

ToolUse parse_tool_use(const Field& body) {
  ToolList tools;
  for (const Field& tool : body["tools"].elements()) tools.define(tool);
  for (const Field& message : body["messages"].elements()) {
    if (message["role"].string() != "system") continue;
    if (const Field content = message["content"]; content && content.json().is_array()) {
      for (const Field& block : content.elements()) change_tools(block, tools);
    }
  }

  const Field choice = body["tool_choice"];
  ToolUse use{.tools = std::move(tools).offered(),
              .parallel_calls = !choice["disable_parallel_tool_use"].boolean().value_or(false)};
  const std::string type = choice.type_or("auto");
  if (type == "none") {
    use.choice = ToolChoice::none;
  } else if (type == "any") {
    use.choice = ToolChoice::required;
  } else if (type == "tool") {
    use.choice = ToolChoice::named;
    use.name_tool(choice["name"]);
  } else if (type != "auto") {
    choice["type"].expect(R"("auto", "any", "tool" or "none")");
  }
  return use;
}

}  // namespace troupe::anthropic
