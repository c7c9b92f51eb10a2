#include "api/chat/json_member.hpp"

#include <utility>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"

namespace troupe {

namespace json = boost::json;

std::string with_member(const json::object& object, std::string_view key, std::string_view value) {
  std::string text = "{";
  const auto add = [&](std::string_view name, std::string_view member) {
    text.append(text.size() > 1 ? "," : "").append(to_json_text(json::value(name)));
    text.append(":").append(member);
  };
  for (const auto& member : object) {
    if (member.key() == key) {
      add(key, value);
    } else {
      add(member.key(), to_json_text(member.value()));
    }
  }
  if (!object.contains(key)) add(key, value);
  return std::move(text) + '}';
}

}  // namespace troupe
