// The parts of a URL that routes read.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe {

struct Target {
  std::string_view path;
  std::string_view query;
};

/// Takes "/a?b", or "http://host/a?b" as it is sent to a proxy. A fragment is dropped.
Target split_target(std::string_view target);

/// The last value of `name` in "a=1&b=2".
std::optional<std::string> query_value(std::string_view query, std::string_view name);

}  // namespace troupe
