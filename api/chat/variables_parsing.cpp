#include "api/chat/variables_parsing.hpp"

#include <utility>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"

namespace troupe {

namespace json = boost::json;

std::string parse_variables(const Field& body, const json::array& tools, const Thinking& thinking,
                            const ChatOptions& options) {
  const Field given = body["chat_template_kwargs"];
  if (given && !given.json().is_object()) given.expect("an object");
  json::object variables = given ? given.json().get_object() : json::object();
  if (!tools.empty()) variables["tools"] = tools;
  if (const Field documents = body["documents"]; documents.is_on()) {
    if (!documents.json().is_array()) documents.expect("a list");
    variables["documents"] = documents.json();
  }
  if (thinking.effort) variables["reasoning_effort"] = *thinking.effort;
  if ((thinking.is_on || thinking.effort) && !given["enable_thinking"])
    variables["enable_thinking"] = thinking.is_on.value_or(thinking.effort != "none");
  if (!options.default_variables_json.empty()) {
    const json::value defaults = parse_json(options.default_variables_json);
    for (const auto& member : defaults.as_object()) {
      if (find_member(variables, member.key()) == nullptr) variables[member.key()] = member.value();
    }
  }
  return variables.empty() ? "" : to_json_text(std::move(variables));
}

}  // namespace troupe
