#include "actors/setup/overrides.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "core/support/json_file.hpp"

namespace troupe {
namespace {

void lay_over(boost::json::object& settings, const boost::json::object& overrides) {
  for (const auto& [key, value] : overrides) {
    boost::json::value& place = settings[key];
    const bool is_part = key.ends_with("_config") && key != "quantization_config";
    if (is_part && place.is_object() && value.is_object()) {
      lay_over(place.get_object(), value.get_object());
    } else {
      place = value;
    }
  }
}

}  // namespace

std::string with_overrides(std::string json, std::string_view file_name, std::string_view overrides,
                           std::string_view flag) {
  if (overrides.empty()) return json;
  boost::json::object settings = parse_json_file(json, file_name);
  lay_over(settings, parse_json_file(overrides, flag));
  return boost::json::serialize(settings);
}

}  // namespace troupe
