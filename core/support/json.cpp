#include "core/support/json.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>

#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <boost/json/value_stack.hpp>
#include <fmt/format.h>

#include "core/support/utf8.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

/// Builds a value as json::parser does, but reads doubles itself: Boost 1.81 rounds twice, and so
/// reads 0.9999999999999999 as 1.
class ValueBuilder {
 public:
  using Error = json::error_code;
  using Text = json::string_view;

  static constexpr std::size_t max_object_size = json::object::max_size();
  static constexpr std::size_t max_array_size = json::array::max_size();
  static constexpr std::size_t max_key_size = json::string::max_size();
  static constexpr std::size_t max_string_size = json::string::max_size();

  json::value release() { return stack_.release(); }

  bool on_document_begin(Error&) { return stack_.reset(), true; }
  bool on_document_end(Error&) { return true; }
  bool on_object_begin(Error&) { return true; }
  bool on_object_end(std::size_t size, Error&) { return stack_.push_object(size), true; }
  bool on_array_begin(Error&) { return true; }
  bool on_array_end(std::size_t size, Error&) { return stack_.push_array(size), true; }
  bool on_key_part(Text part, std::size_t, Error&) { return stack_.push_chars(part), true; }
  bool on_key(Text rest, std::size_t, Error&) { return stack_.push_key(rest), true; }
  bool on_string_part(Text part, std::size_t, Error&) { return stack_.push_chars(part), true; }
  bool on_string(Text rest, std::size_t, Error&) { return stack_.push_string(rest), true; }
  bool on_bool(bool flag, Error&) { return stack_.push_bool(flag), true; }
  bool on_null(Error&) { return stack_.push_null(), true; }
  bool on_comment_part(Text, Error&) { return true; }
  bool on_comment(Text, Error&) { return true; }
  bool on_number_part(Text, Error&) { return true; }  // The text comes whole.
  bool on_int64(std::int64_t number, Text, Error&) { return stack_.push_int64(number), true; }
  bool on_uint64(std::uint64_t number, Text, Error&) { return stack_.push_uint64(number), true; }
  bool on_double(double number, Text digits, Error&) {
    std::from_chars(digits.begin(), digits.end(), number);  // Out of range, Boost's 0 or inf stays.
    return stack_.push_double(number), true;
  }

 private:
  json::value_stack stack_;
};

void append_double(std::string& out, double number) {
  if (!std::isfinite(number)) {
    out += "null";
    return;
  }
  const std::size_t start = out.size();
  fmt::format_to(std::back_inserter(out), "{}", number);
  // Keeps a whole number a float for typed clients.
  if (out.find_first_of(".e", start) == std::string::npos) out += ".0";
}

void append_string(std::string& out, std::string_view text) {
  const auto needs_escape = [](unsigned char byte) {
    return byte < ' ' || byte == '"' || byte == '\\';
  };
  if (std::ranges::any_of(text, needs_escape)) {
    out += json::serialize(json::string_view(text));
  } else {  // Most strings, and a stream writes a dozen for each token.
    out.append(1, '"').append(text).append(1, '"');
  }
}

/// Into an object that is open, after any members that it has.
void append_key(std::string& out, std::string_view key) {
  if (out.back() != '{') out += ',';
  append_string(out, key);
  out += ':';
}

void append_value(std::string& out, const json::value& value) {
  if (const auto* object = value.if_object()) {
    out += '{';
    for (const auto& member : *object) {
      append_key(out, member.key());
      append_value(out, member.value());
    }
    out += '}';
  } else if (const auto* array = value.if_array()) {
    out += '[';
    for (const auto& element : *array) {
      if (&element != array->begin()) out += ',';
      append_value(out, element);
    }
    out += ']';
  } else if (value.is_string()) {
    append_string(out, value.get_string());
  } else if (value.is_int64()) {
    out += fmt::format_int(value.get_int64()).c_str();
  } else if (value.is_double()) {
    append_double(out, value.get_double());
  } else {
    out += json::serialize(value);
  }
}

}  // namespace

json::value parse_json(std::string_view text, int max_depth, std::string_view flag) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  json::parse_options options;
  options.max_depth = max_depth;
  json::basic_parser<ValueBuilder> parser(options);
  json::error_code error;
  const std::string_view read =
      text.substr(0, parser.write_some(/*more=*/false, text.data(), text.size(), error));
  if (!error && read.size() == text.size()) return parser.handler().release();
  if (!error) error = json::error::extra_data;

  const auto line = std::ranges::count(read, '\n') + 1;
  const auto column = read.size() - (read.rfind('\n') + 1) + 1;
  const std::string place = fmt::format("at line {}, column {}", line, column);
  if (error != json::error::too_deep) throw JsonError(fmt::format("{} {}", error.message(), place));
  throw JsonError(fmt::format("nested deeper than the limit of {} {}{}", max_depth, place,
                              flag.empty() ? "" : fmt::format(" ({})", flag)));
}

const json::value* find_member(const json::object& object, std::string_view key) {
  const json::value* member = object.if_contains(key);
  return member == nullptr || member->is_null() ? nullptr : member;
}

std::string to_json_text(const json::value& value) {
  std::string out;
  append_value(out, value);
  return out;
}

void JsonObjectWriter::add_members(const json::object& members) {
  for (const auto& member : members) {
    append_key(text_, member.key());
    append_value(text_, member.value());
  }
}

void JsonObjectWriter::add_array(std::string_view key, std::size_t size,
                                 const std::function<json::value(std::size_t)>& element) {
  append_key(text_, key);
  text_ += '[';
  for (std::size_t index = 0; index < size; ++index) {
    if (index > 0) text_ += ',';
    append_value(text_, element(index));
  }
  text_ += ']';
}

std::string JsonObjectWriter::finish() && {
  return std::move(text_) + '}';
}

std::string quote(std::string_view text) {
  constexpr std::size_t max_bytes = 200;
  return json::serialize(json::string_view(first_bytes(text, max_bytes))) +
         (text.size() > max_bytes ? "..." : "");
}

}  // namespace troupe
