#include "core/support/json_file.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

/// The code unit of the \uXXXX at the start of `text`, or 0.
unsigned escaped_unit(std::string_view text) {
  unsigned unit = 0;
  if (!text.starts_with("\\u") || text.size() < 6) return 0;
  return std::from_chars(&text[2], text.data() + 6, unit, 16).ptr == text.data() + 6 ? unit : 0;
}

/// Copies the escape at the start of `text`, and returns its length.
std::size_t copy_escape(std::string_view text, std::string& out) {
  const unsigned unit = escaped_unit(text);
  const bool is_surrogate = unit >= 0xD800 && unit < 0xE000;
  const bool is_pair =
      unit >> 10 == 0xD800 >> 10 && escaped_unit(text.substr(6)) >> 10 == 0xDC00 >> 10;
  if (is_surrogate && !is_pair) {
    out += "\\ufffd";
    return 6;
  }
  const std::string_view escape = text.substr(0, is_pair ? 12 : 2);
  out += escape;
  return escape.size();
}

/// Copies the character or the word for a number at the start of `text`, and returns its length.
std::size_t copy_outside_string(std::string_view text, std::string& out) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (!text.starts_with(word)) continue;
    out += word.starts_with('-') ? " -1e999 " : " 1e999 ";  // The spaces keep "1NaN" a fault.
    return word.size();
  }
  out += text.front();
  return 1;
}

/// Python also writes and reads NaN, Infinity and half of a surrogate pair. The numbers become
/// infinite, which no setting accepts, and the half becomes U+FFFD.
std::string to_strict_json(std::string_view text) {
  std::string strict;
  for (bool in_string = false; !text.empty();) {
    std::size_t length = 1;
    if (text.front() == '"') in_string = !in_string;
    if (!in_string) {
      length = copy_outside_string(text, strict);
    } else if (text.front() == '\\') {
      length = copy_escape(text, strict);
    } else {
      strict += text.front();
    }
    text.remove_prefix(length);
  }
  return strict;
}

boost::json::value parse_python_json(std::string_view text) {
  try {
    return parse_json(text);
  } catch (const JsonError&) {
    return parse_json(to_strict_json(text));
  }
}

}  // namespace

boost::json::object parse_json_file(std::string_view text, std::string_view file_name) {
  try {
    boost::json::value value = parse_python_json(text);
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
