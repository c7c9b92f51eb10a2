#include "api/routes/negotiation.hpp"

#include <algorithm>
#include <charconv>

#include <boost/algorithm/string/predicate.hpp>

namespace troupe {
namespace {

/// Removes the text up to a separator, and returns it without the blanks around it.
std::string_view take_element(std::string_view& text, char separator) {
  std::string_view element = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(element.size() + 1, text.size()));
  element.remove_prefix(std::min(element.find_first_not_of(" \t"), element.size()));
  return element.substr(0, element.find_last_not_of(" \t") + 1);
}

}  // namespace

std::optional<double> quality_of(std::string_view header, std::string_view name) {
  std::optional<double> highest;
  while (!header.empty()) {
    std::string_view entry = take_element(header, ',');
    if (!boost::iequals(take_element(entry, ';'), name)) continue;
    double quality = 1;
    while (!entry.empty()) {
      const std::string_view parameter = take_element(entry, ';');
      if (boost::istarts_with(parameter, "q="))
        std::from_chars(parameter.data() + 2, parameter.data() + parameter.size(), quality);
    }
    highest = std::max(highest.value_or(0), quality);
  }
  return highest;
}

}  // namespace troupe
