// Reads the tools that a request offers, and the calls that its messages recall.
#pragma once

#include <boost/json/fwd.hpp>

#include "api/field.hpp"

namespace troupe {

/// The tools as vLLM gives them to a template: each is `{"type", "function"}`, and its function has
/// a `name`, then a `description` and `parameters` that may be null.
boost::json::array parse_tools(const Field& tools);

/// A message's `tool_calls` as templates take them: with arguments as an object, not as its text.
boost::json::array parse_past_calls(const Field& calls, int max_nesting);

}  // namespace troupe
