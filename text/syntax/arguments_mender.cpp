#include "text/syntax/arguments_mender.hpp"

#include <cctype>
#include <utility>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"

namespace troupe {
namespace {

bool is_letter(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

std::string_view as_json_word(std::string_view word) {
  if (word == "True") return "true";
  if (word == "False") return "false";
  return word == "None" ? "null" : word;
}

}  // namespace

void ArgumentsMender::read(char byte, std::string& out) {
  if (quote_ != 0) return held_.empty() ? read_in_string(byte, out) : read_escape(byte, out);
  const bool holds_comma = held_.starts_with(',');
  if (!held_.empty() && (holds_comma ? is_json_space(byte) : is_letter(byte))) {
    held_ += byte;
    return;
  }
  if (holds_comma && (byte == '}' || byte == ']')) held_.erase(0, 1);
  out += as_json_word(held_);
  held_.clear();
  if (byte == '"' || byte == '\'') quote_ = std::exchange(byte, '"');
  (byte == ',' || is_letter(byte) ? held_ : out) += byte;
}

void ArgumentsMender::flush(std::string& out) {
  out += std::exchange(held_, {});
}

void ArgumentsMender::read_in_string(char byte, std::string& out) {
  if (byte == quote_) {
    out += '"';
    quote_ = 0;
  } else if (byte == '"' || static_cast<unsigned char>(byte) < ' ') {
    out += escaped_for_json({&byte, 1});
  } else {
    (byte == '\\' ? held_ : out) += byte;
  }
}

void ArgumentsMender::read_escape(char byte, std::string& out) {
  constexpr std::size_t unicode_escape_size = 6;
  const bool is_first = held_.size() == 1;
  const bool fits = is_first ? std::string_view(R"("\/bfnrtu)").find(byte) != std::string::npos
                             : std::isxdigit(static_cast<unsigned char>(byte)) != 0;
  if (fits) {
    held_ += byte;
    if (held_[1] != 'u' || held_.size() == unicode_escape_size) flush(out);
    return;
  }
  // As in Python: `\'` is a quote, and any other backslash stands for itself, as that of `\d` does.
  const std::string escape = std::exchange(held_, {});
  if (is_first && byte == '\'') {
    out += byte;
    return;
  }
  out.append(1, '\\').append(escape);
  read_in_string(byte, out);
}

void QuoteTracker::read(char byte) {
  if (!is_open()) {
    quote_ = byte;
  } else if (!std::exchange(is_escaped_, false)) {
    is_escaped_ = byte == '\\';
    if (byte == quote_) quote_ = 0;
  }
}

std::string escaped_for_json(std::string_view bytes) {
  std::string escaped;
  for (const char byte : bytes) {
    if (byte == '"' || byte == '\\' || static_cast<unsigned char>(byte) < ' ') {
      const std::string quoted = to_json_text(boost::json::value(std::string_view(&byte, 1)));
      escaped.append(quoted, 1, quoted.size() - 2);
    } else {
      escaped += byte;
    }
  }
  return escaped;
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_json_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_json_space(text.back())) text.remove_suffix(1);
  return text;
}

bool is_json_object(std::string_view text) {
  try {
    return !text.starts_with('\xEF') && parse_json(text, max_arguments_depth).is_object();
  } catch (const JsonError&) {
    return false;
  }
}

}  // namespace troupe
