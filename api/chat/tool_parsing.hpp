// Reads the tools that a request offers, and the calls that its messages recall.
#pragma once

#include <string>

#include <boost/json/fwd.hpp>

#include "api/field.hpp"

namespace troupe {

/// The tools as vLLM gives them to a template: each is `{"type", "function"}`, and its function has
/// a `name`, then a `description` and `parameters` that may be null.
boost::json::array parse_tools(const Field& tools);

/// A message's other `fields` and its `tool_calls`, as the text of one JSON object. Templates take
/// arguments as an object, not as its text. Arguments that are no object become `{}`: a reply may
/// have been cut short, and to refuse it would end the conversation for good.
std::string with_past_calls(const boost::json::object& fields, const Field& calls, int max_nesting);

}  // namespace troupe
