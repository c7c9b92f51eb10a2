#include "model/checkpoint/json_fields.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/json_file.hpp"
#include "core/support/utf8.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

std::string describe(const json::value* value) {
  constexpr std::size_t max_bytes = 120;
  if (value == nullptr) return "missing";
  if (value->is_double() && !std::isfinite(value->get_double())) return "NaN or infinite";
  const std::string text = to_json_text(*value);
  return std::string(first_bytes(text, max_bytes)) + (text.size() > max_bytes ? "..." : "");
}

/// Not a number for any other type, which then fails every range check.
double to_double(const json::value& value) {
  return value.is_number() ? value.to_number<double>() : std::nan("");
}

bool is_whole(const json::value& value, int min, int max) {
  const double real = to_double(value);
  return real >= min && real <= max && real == std::floor(real);
}

}  // namespace

JsonFields::JsonFields(std::string_view text, std::string_view file_name)
    : JsonFields(parse_json_file(text, file_name), fmt::format("{}: ", file_name)) {}

JsonFields::JsonFields(json::object members, std::string place)
    : members_(std::move(members)), place_(std::move(place)) {}

JsonFields JsonFields::with_defaults(const JsonFields& defaults) const {
  json::object members = members_;
  for (const auto& member : defaults.members_) members.emplace(member.key(), member.value());
  return {std::move(members), place_};
}

const json::value* JsonFields::find(std::string_view key) const {
  return find_member(members_, key);
}

std::optional<int> JsonFields::integer(std::string_view key, int min, int max) const {
  if (find(key) == nullptr) return std::nullopt;
  return required_integer(key, min, max);
}

int JsonFields::required_integer(std::string_view key, int min, int max) const {
  const json::value* value = find(key);
  if (value != nullptr && is_whole(*value, min, max)) return static_cast<int>(to_double(*value));
  refuse(key, fmt::format("it must be a whole number from {} to {}", min, max));
}

std::optional<double> JsonFields::number(std::string_view key, double min, double max) const {
  if (find(key) == nullptr) return std::nullopt;
  return required_number(key, min, max);
}

double JsonFields::required_number(std::string_view key, double min, double max) const {
  if (const json::value* value = find(key)) {
    const double real = to_double(*value);
    if (real >= min && real <= max) return real;
  }
  refuse(key, fmt::format("it must be a number from {} to {}", min, max));
}

std::vector<double> JsonFields::required_numbers(std::string_view key, std::size_t count,
                                                 double min, double max) const {
  std::vector<double> numbers;
  if (const json::value* value = find(key); value != nullptr && value->is_array()) {
    for (const json::value& element : value->get_array()) numbers.push_back(to_double(element));
  }
  const auto in_range = [&](double real) { return real >= min && real <= max; };
  if (numbers.size() == count && std::ranges::all_of(numbers, in_range)) return numbers;
  refuse(key, fmt::format("it must be a list of {} numbers from {} to {}", count, min, max));
}

std::vector<int> JsonFields::integers(std::string_view key, int min, int max) const {
  const json::value* value = find(key);
  if (value == nullptr) return {};
  const auto fits = [&](const json::value& element) { return is_whole(element, min, max); };
  if (!value->is_array() || !std::ranges::all_of(value->get_array(), fits))
    refuse(key, fmt::format("it must be a list of whole numbers from {} to {}", min, max));
  std::vector<int> numbers;
  for (const json::value& element : value->get_array())
    numbers.push_back(static_cast<int>(to_double(element)));
  return numbers;
}

std::optional<bool> JsonFields::flag(std::string_view key) const {
  const json::value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_bool()) refuse(key, "it must be true or false");
  return value->get_bool();
}

std::optional<std::string> JsonFields::text(std::string_view key) const {
  const json::value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) refuse(key, "it must be a string");
  return std::string(value->get_string());
}

std::vector<std::string> JsonFields::texts(std::string_view key) const {
  const json::value* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_array()) refuse(key, "it must be a list of strings");
  std::vector<std::string> strings;
  for (const json::value& element : value->get_array()) {
    if (!element.is_string()) refuse(key, "it must be a list of strings");
    strings.emplace_back(element.get_string());
  }
  return strings;
}

std::optional<JsonFields> JsonFields::object(std::string_view key) const {
  if (find(key) == nullptr) return std::nullopt;
  return object_or_empty(key);
}

JsonFields JsonFields::object_or_empty(std::string_view key) const {
  const json::value* value = find(key);
  if (value != nullptr && !value->is_object()) refuse(key, "it must be an object");
  return {value != nullptr ? value->get_object() : json::object(),
          fmt::format("{}{}.", place_, key_in_path(key))};
}

void JsonFields::refuse(std::string_view key, std::string_view rule) const {
  throw SetupError(fmt::format("{}{} is {}, but {}", place_, key_in_path(key),
                               describe(members_.if_contains(key)), rule));
}

}  // namespace troupe
