#include "api/field.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

std::string describe(const json::value* value) {
  if (value == nullptr) return "null";
  if (value->is_object()) return "an object";
  if (value->is_array()) return "a list";
  if (value->is_double()) return fmt::format("{}", value->get_double());
  return value->is_string() ? quote(value->get_string()) : to_json_text(*value);
}

/// Several times as fast as formatting, and a body may have millions of paths.
std::string join(std::initializer_list<std::string_view> parts) {
  std::size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  std::string text;
  text.reserve(size);
  for (const std::string_view part : parts) text += part;
  return text;
}

/// Python also allows white space around a number, a plus before it and single underscores in it.
template <class Number>
std::optional<Number> number_in(std::string_view text) {
  constexpr std::string_view space = " \t\n\v\f\r";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(space) + 1));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (text.starts_with('_') || text.ends_with('_') || text.find("__") != text.npos)
    return std::nullopt;
  std::string digits(text);
  std::erase(digits, '_');
  Number number{};
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  const std::string_view rest(stop, end);
  const bool is_zero_fraction = std::is_integral_v<Number> && rest.starts_with(".0") &&
                                rest.find_first_not_of('0', 1) == rest.npos;
  return error == std::errc{} && (rest.empty() || is_zero_fraction) ? std::optional(number)
                                                                    : std::nullopt;
}

std::optional<double> real_number(const json::value& value) {
  if (value.is_number()) return value.to_number<double>();
  if (value.is_bool()) return value.get_bool() ? 1 : 0;
  return value.is_string() ? number_in<double>(value.get_string()) : std::nullopt;
}

std::optional<bool> truth_of(const json::value& value) {
  if (const json::string* text = value.if_string()) {
    const auto is_text = [&](const char* word) { return boost::iequals(*text, word); };
    if (std::ranges::any_of(std::array{"1", "on", "t", "true", "y", "yes"}, is_text)) return true;
    if (std::ranges::any_of(std::array{"0", "off", "f", "false", "n", "no"}, is_text)) return false;
    return std::nullopt;
  }
  const std::optional<double> number = real_number(value);
  return number == 0.0 || number == 1.0 ? std::optional(number == 1.0) : std::nullopt;
}

/// 3.0 counts as a whole number, since some clients have no other kind.
std::optional<std::int64_t> whole_number(const json::value& value) {
  if (value.is_int64()) return value.get_int64();
  if (value.is_bool()) return value.get_bool() ? 1 : 0;
  if (value.is_string()) return number_in<std::int64_t>(value.get_string());
  constexpr double largest_exact = 1LL << 53;
  const double* number = value.if_double();
  if (number == nullptr || std::abs(*number) > largest_exact || *number != std::floor(*number))
    return std::nullopt;
  return static_cast<std::int64_t>(*number);
}

std::optional<int> small_whole_number(const json::value& value) {
  const auto number = whole_number(value);
  return number && std::in_range<int>(*number) ? std::optional(static_cast<int>(*number))
                                               : std::nullopt;
}

}  // namespace

Field::Field(const json::value* value, std::string path)
    : value_(value != nullptr && value->is_null() ? nullptr : value), path_(std::move(path)) {}

Field Field::operator[](std::string_view key) const {
  if (value_ != nullptr && !value_->is_object()) expect("an object");
  return {value_ == nullptr ? nullptr : value_->get_object().if_contains(key),
          path_.empty() ? std::string(key) : join({path_, ".", key})};
}

std::size_t Field::size() const {
  if (value_ == nullptr) return 0;
  if (!value_->is_array()) expect("a list");
  return value_->get_array().size();
}

Field Field::element(std::size_t index) const {
  return {&value_->get_array()[index], join({path_, "[", std::to_string(index), "]"})};
}

const Field& Field::required() const {
  if (value_ == nullptr) fail("is required");
  return *this;
}

bool Field::is_on() const {
  if (value_ == nullptr) return false;
  if (value_->is_bool()) return value_->get_bool();
  if (value_->is_string()) return !value_->get_string().empty();
  if (value_->is_array()) return !value_->get_array().empty();
  return !value_->is_object() || !value_->get_object().empty();
}

void Field::refuse_if_on() const {
  if (is_on()) fail("is not supported");
}

void Field::refuse_if_true() const {
  if (is_on() && boolean().value_or(false)) fail("is not supported");
}

std::optional<bool> Field::boolean() const {
  if (value_ == nullptr) return std::nullopt;
  const auto truth = truth_of(*value_);
  if (!truth) expect("true or false");
  return truth;
}

std::optional<double> Field::number() const {
  if (value_ == nullptr) return std::nullopt;
  const auto number = real_number(*value_);
  if (!number) expect("a number");
  return number;
}

std::optional<int> Field::integer() const {
  if (value_ == nullptr) return std::nullopt;
  const auto number = small_whole_number(*value_);
  if (!number) expect("an integer of at most 32 bits");
  return number;
}

std::optional<std::int64_t> Field::integer64() const {
  if (value_ == nullptr) return std::nullopt;
  const auto number = whole_number(*value_);
  if (!number) expect("a signed integer of at most 64 bits");
  return number;
}

std::optional<std::string> Field::string() const {
  if (value_ == nullptr) return std::nullopt;
  if (!value_->is_string()) expect("a string");
  return std::string(value_->get_string());
}

std::vector<std::string> Field::strings() const {
  std::vector<std::string> all;
  for (const Field& each : elements()) all.push_back(*each.required().string());
  return all;
}

std::optional<std::vector<int>> Field::integers() const {
  if (value_ == nullptr) return std::nullopt;
  if (!value_->is_array()) expect("a list of integers");
  std::vector<int> numbers;
  numbers.reserve(value_->get_array().size());
  for (const json::value& element : value_->get_array()) {
    const auto number = small_whole_number(element);
    if (!number) this->element(numbers.size()).expect("an integer of at most 32 bits");
    numbers.push_back(*number);
  }
  return numbers;
}

std::string Field::type_or(std::string_view if_absent) const {
  if (value_ == nullptr) return std::string(if_absent);
  return *(*this)["type"].required().string();
}

void Field::expect(std::string_view expected) const {
  fail(fmt::format("must be {}, got {}", expected, describe(value_)));
}

void Field::fail(std::string_view complaint) const {
  throw RequestError(path_, fmt::format("{} {}", path_, complaint));
}

}  // namespace troupe
