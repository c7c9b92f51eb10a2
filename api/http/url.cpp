#include "api/http/url.hpp"

#include <algorithm>
#include <ranges>

#include <boost/algorithm/string/predicate.hpp>

#include "core/support/percent_decode.hpp"

namespace troupe {

Target split_target(std::string_view target) {
  target = target.substr(0, target.find('#'));
  const std::size_t mark = std::min(target.find('?'), target.size());
  Target parts{target.substr(0, mark), target.substr(std::min(mark + 1, target.size()))};
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (!boost::istarts_with(parts.path, scheme)) continue;
    const std::size_t slash = parts.path.find('/', scheme.size());
    parts.path = slash == std::string_view::npos ? "/" : parts.path.substr(slash);
  }
  return parts;
}

std::optional<std::string> query_value(std::string_view query, std::string_view name) {
  std::optional<std::string> value;
  for (const auto part : std::views::split(query, '&')) {
    const std::string_view pair(part.begin(), part.end());
    const std::size_t sign = pair.find('=');
    if (sign != std::string_view::npos && percent_decode(pair.substr(0, sign)) == name)
      value = percent_decode(pair.substr(sign + 1));
  }
  return value;
}

}  // namespace troupe
