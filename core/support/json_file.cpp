#include "core/support/json_file.hpp"

#include <algorithm>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe {

boost::json::object parse_json_file(std::string_view text, std::string_view file_name) {
  try {
    boost::json::value value = parse_json(text);
    if (value.is_object()) return std::move(value.get_object());
  } catch (const JsonError& error) {
    throw SetupError(fmt::format("{} is not valid JSON: {}", file_name, error.what()));
  }
  throw SetupError(fmt::format("{} does not hold a JSON object", file_name));
}

std::string key_in_path(std::string_view key) {
  constexpr std::size_t max_bytes = 100;
  const auto is_visible = [](unsigned char byte) { return byte > ' ' && byte <= '~'; };
  const bool is_plain =
      !key.empty() && key.size() <= max_bytes && std::ranges::all_of(key, is_visible);
  return is_plain ? std::string(key) : quote(key);
}

}  // namespace troupe
