// What several fuzz targets need.
#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/value.hpp>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "tests/support/files.hpp"

namespace troupe::fuzz {

namespace json = boost::json;

class Random {
 public:
  explicit Random(std::uint64_t seed) : bits_(seed) {}
  /// A target draws from its input, so that the input alone replays a finding.
  explicit Random(std::string_view input) : bits_(std::hash<std::string_view>{}(input)) {}

  std::size_t below(std::size_t count) { return bits_() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  auto& pick(auto& items) { return *(items.begin() + below(items.size())); }

 private:
  std::mt19937_64 bits_;
};

inline std::vector<std::string> split_words(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

inline std::optional<json::value> try_json(std::string_view text, int depth = default_json_depth) {
  try {
    return parse_json(text, depth);
  } catch (const JsonError&) {
    return std::nullopt;
  }
}

inline json::value json_fixture(std::string_view name) {
  return parse_json(test::read_file(test::fixture(name)));
}

/// As TROUPE_CHECK, where the text that is at fault helps to understand it.
inline void require(bool holds, std::string_view fault, std::string_view text) {
  if (!holds) throw std::logic_error(std::string(fault).append(": ").append(text));
}

/// A message goes into JSON replies and logs. Returns false, as a check does for a refusal.
inline bool check_refusal(const std::exception& error) {
  const std::string_view message = error.what();
  require(!message.empty() && is_valid_utf8(message), "a message is not text", message);
  return false;
}

inline bool check_refusal(const RequestError& error) {
  require(is_valid_utf8(error.field()), "a field's name is not text", error.field());
  return check_refusal(static_cast<const std::exception&>(error));
}

}  // namespace troupe::fuzz
