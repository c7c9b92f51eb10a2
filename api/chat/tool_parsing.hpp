// Reads the tools that a request offers, and the calls that its messages recall.
#pragma once

#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

#include "api/field.hpp"

namespace troupe {

/// A tool as vLLM gives it to a template: `{"type", "function"}`, where the function has a `name`,
/// then a `description` and `parameters` that may be null. `given` has those side by side, with the
/// parameters under `schema_key`.
boost::json::object parse_tool(const Field& given, std::string_view schema_key);

/// The same for each of a chat completion's `tools`.
boost::json::array parse_tools(const Field& tools);

/// A message's other `fields` and its `tool_calls`, as the text of one JSON object. Templates take
/// arguments as an object, not as its text. Arguments that are no object become `{}`: a reply may
/// have been cut short, and to refuse it would end the conversation for good.
std::string with_past_calls(const boost::json::object& fields, const Field& calls, int max_nesting);

}  // namespace troupe
