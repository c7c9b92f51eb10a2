#include "api/routes/query.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "api/http/url.hpp"
#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

[[noreturn]] void refuse_parameter(const std::string& name, std::string_view wanted,
                                   std::string_view value) {
  throw RequestError(name, fmt::format("{} must be {}, got {}", name, wanted, quote(value)));
}

template <class Number, class IsValid>
std::optional<Number> number_in(const Query& query, const std::string& name,
                                std::string_view wanted, IsValid is_valid) {
  const std::optional<std::string> text = query.text(name);
  if (!text) return std::nullopt;
  Number number = 0;
  const char* last = text->data() + text->size();
  const auto [end, error] = std::from_chars(text->data(), last, number);
  if (error != std::errc{} || end != last || !is_valid(number))
    refuse_parameter(name, wanted, *text);
  return number;
}

}  // namespace

std::optional<std::string> Query::text(const std::string& name) const {
  return query_value(text_, name);
}

std::optional<std::size_t> Query::count(const std::string& name) const {
  return number_in<std::size_t>(*this, name, "a whole number of at least 0",
                                [](std::size_t) { return true; });
}

std::optional<double> Query::seconds(const std::string& name, double limit) const {
  return number_in<double>(*this, name, fmt::format("a number above 0 and at most {}", limit),
                           [limit](double value) { return value > 0 && value <= limit; });
}

std::optional<double> Query::unix_time(const std::string& name) const {
  constexpr double latest = 8e9;  // The year 2223. A time in milliseconds is far beyond it.
  return number_in<double>(*this, name, "a time in seconds since 1970",
                           [](double value) { return value >= 0 && value <= latest; });
}

std::optional<bool> Query::flag(const std::string& name) const {
  const auto index = choice(name, {"0", "1", "false", "true"});
  return index ? std::optional(*index % 2 == 1) : std::nullopt;
}

std::optional<std::size_t> Query::choice(const std::string& name,
                                         std::initializer_list<std::string_view> words) const {
  const std::optional<std::string> word = text(name);
  return word ? std::optional(index_among(name, *word, words)) : std::nullopt;
}

std::size_t index_among(const std::string& name, std::string_view word,
                        std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, word);
  if (found == words.end())
    refuse_parameter(name, fmt::format("one of {}", fmt::join(words, ", ")), word);
  return found - words.begin();
}

}  // namespace troupe
