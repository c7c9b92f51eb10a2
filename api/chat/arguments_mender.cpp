#include "api/chat/arguments_mender.hpp"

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
    const std::string quoted = to_json_text(boost::json::value(std::string_view(&byte, 1)));
    out.append(quoted, 1, quoted.size() - 2);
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

bool is_json_object(std::string_view text) {
  constexpr int max_depth = 512;  // Python's parser gives up at about 1,000.
  try {
    return !text.starts_with('\xEF') && parse_json(text, max_depth).is_object();
  } catch (const JsonError&) {
    return false;
  }
}

}  // namespace troupe
