// Reads the tools of a request for a response. The model sees each as a plain function.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "api/chat/chat_parsing.hpp"
#include "api/field.hpp"

namespace troupe::responses {

/// A tool as the client knows it.
struct ToolName {
  std::string name;
  std::string space;       ///< Its namespace, or empty.
  bool is_custom = false;  ///< It takes free text, which the model writes as the argument `input`.
};

/// By the name that the model knows.
using ToolNames = std::map<std::string, ToolName, std::less<>>;

/// What the model calls a tool: as in vLLM, `space__name` for one in a namespace.
std::string function_name(std::string_view space, std::string_view name);

/// Fills in `names`.
ToolUse parse_tool_use(const Field& body, ToolNames& names);

}  // namespace troupe::responses
