// The JSON schema that makes a model call a tool.
#pragma once

#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

namespace troupe {

/// The schema of a call to any of `tools` (see `parse_tools`), or with `is_list` of a list of one
/// or more. The model writes the name even if there is one tool: nothing else tells it what it
/// calls. Of tools with one name, the first counts.
std::string schema_of_calls(const boost::json::array& tools, std::string_view arguments_key,
                            bool is_list);

}  // namespace troupe
