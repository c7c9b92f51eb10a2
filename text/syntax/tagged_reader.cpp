#include "text/syntax/tagged_reader.hpp"

#include <utility>

#include "text/syntax/pattern.hpp"

namespace troupe {
namespace {

/// Whether the last byte of an array or an object so far opens a string. An apostrophe in a word
/// does not, or a text such as "[WIP] don't" would hide the end of its value.
bool opens_string(std::string_view text) {
  if (text.back() != '"' && text.back() != '\'') return false;
  text.remove_suffix(1);
  return std::string_view("[{,:").find(trimmed(text).back()) != text.npos;
}

}  // namespace

TaggedReader::TaggedReader(const ArgumentSyntax& syntax, const ParameterTypes& parameters)
    : syntax_(syntax),
      parameters_(parameters),
      after_key_(fill_pattern(syntax.after_key)),
      after_value_(fill_pattern(syntax.after_value)),
      padded_end_(std::string(syntax.padding) + after_value_) {}

bool TaggedReader::read(char byte, std::string& out) {
  if (place_ == Place::start) {
    out += '{';
    place_ = Place::between;
  }
  if (place_ == Place::between) return read_between(byte, out);
  if (place_ == Place::key) return read_key(byte, out);
  if (place_ == Place::after_key) return read_after_key(byte, out);
  if (place_ == Place::value) read_value(byte, out);
  return place_ != Place::end;
}

void TaggedReader::finish(std::string& out) {
  if (place_ == Place::value && types_ != value_type::string) out += std::exchange(held_, {});
}

bool TaggedReader::read_between(char byte, std::string& out) {
  if (held_.empty() && is_json_space(byte)) return true;
  held_ += byte;
  if (held_ == syntax_.close) {
    out += '}';
    place_ = Place::end;
  } else if (held_ == syntax_.before_key) {
    held_.clear();
    key_.clear();
    place_ = Place::key;
  }
  return syntax_.close.starts_with(held_) || syntax_.before_key.starts_with(held_);
}

bool TaggedReader::read_key(char byte, std::string& out) {
  if (byte != after_key_.front()) {
    key_ += byte;
    return true;
  }
  place_ = Place::after_key;
  return read_after_key(byte, out);
}

bool TaggedReader::read_after_key(char byte, std::string& out) {
  if (!is_json_space(byte)) held_ += byte;
  if (held_ != after_key_) return after_key_.starts_with(held_);
  held_.clear();
  types_ = parameters_.of(trimmed(key_));
  out.append(std::exchange(has_entries_, true) ? ", \"" : "\"")
      .append(escaped_for_json(trimmed(key_)))
      .append(types_ == value_type::string ? "\": \"" : "\": ");
  place_ = Place::value;
  may_be_padding_ = true;
  return true;
}

void TaggedReader::read_value(char byte, std::string& out) {
  if (std::exchange(may_be_padding_, false) && syntax_.padding.starts_with(byte)) return;
  held_ += byte;
  const bool is_container = (held_.front() == '[' && (types_ & value_type::array) != 0) ||
                            (held_.front() == '{' && (types_ & value_type::object) != 0);
  if (is_container && (quoted_.is_open() || opens_string(held_))) return quoted_.read(byte);
  if (held_.ends_with(after_value_)) return end_value(out);
  if (types_ != value_type::string) return;
  for (; !padded_end_.starts_with(held_) && !after_value_.starts_with(held_); held_.erase(0, 1))
    out += escaped_for_json({held_.data(), 1});
}

void TaggedReader::end_value(std::string& out) {
  held_.resize(held_.size() - (held_.ends_with(padded_end_) ? padded_end_ : after_value_).size());
  out += types_ == value_type::string ? escaped_for_json(held_) + '"' : typed_json(held_, types_);
  held_.clear();
  place_ = Place::between;
}

}  // namespace troupe
