#include "api/http/url.hpp"

#include <ranges>

#include "core/support/percent_decode.hpp"

namespace troupe {

std::optional<std::string> query_value(std::string_view query, std::string_view name) {
  for (const auto part : std::views::split(query, '&')) {
    const std::string_view pair(part.begin(), part.end());
    if (pair.starts_with(name) && pair.substr(name.size()).starts_with('='))
      return percent_decode(pair.substr(name.size() + 1));
  }
  return std::nullopt;
}

}  // namespace troupe
