#include "text/syntax/literal_reader.hpp"

#include <utility>

#include "text/syntax/pattern.hpp"

namespace troupe {

bool LiteralReader::read(char byte, std::string& out) {
  if (is_closed()) return false;
  if (!std::exchange(has_begun_, true)) return read_punctuation('{', out);
  if (is_in_raw_string_) {
    read_raw_string(byte, out);
    return true;
  }
  if (!key_.empty()) return read_key(byte, out);
  if (!quoted_.is_open() && (!held_.empty() || syntax_.quote.starts_with(byte)))
    return read_quote(byte, out);
  if (quoted_.is_open() || byte == '"' || byte == '\'') {
    quoted_.read(byte);
    wants_key_ = false;
  } else if (!is_json_space(byte)) {
    return read_punctuation(byte, out);
  }
  mender_.read(byte, out);
  return true;
}

void LiteralReader::finish(std::string& out) {
  mender_.flush(out);
}

void LiteralReader::read_raw_string(char byte, std::string& out) {
  held_ += byte;
  if (held_.ends_with(syntax_.quote)) {
    held_.resize(held_.size() - syntax_.quote.size());
    write(is_typed() ? typed_json(held_, types_) : "\"", out);
    held_.clear();
    is_in_raw_string_ = false;
  }
  if (is_typed()) return;
  for (; !syntax_.quote.starts_with(held_); held_.erase(0, 1))
    write(escaped_for_json({held_.data(), 1}), out);
}

bool LiteralReader::read_quote(char byte, std::string& out) {
  held_ += byte;
  if (held_ != syntax_.quote) return syntax_.quote.starts_with(held_);
  held_.clear();
  is_in_raw_string_ = true;
  wants_key_ = false;
  if (!is_typed()) write("\"", out);
  return true;
}

bool LiteralReader::read_key(char byte, std::string& out) {
  if (byte != (brackets_.size() == 1 ? syntax_.after_key.front() : ':')) {
    key_ += byte;
    return bytes_not_in_keys(syntax_).find(byte) == std::string::npos;
  }
  if (brackets_.size() == 1) types_ = parameters_.of(trimmed(key_));
  write('"' + escaped_for_json(trimmed(std::exchange(key_, {}))) + "\": ", out);
  return true;
}

bool LiteralReader::read_punctuation(char byte, std::string& out) {
  if (byte == '<') return false;  // A marker, after brackets that were left open.
  const bool wanted_key = std::exchange(wants_key_, false);
  if (wanted_key && byte != '}' && byte != ')') return read_key(byte, out);
  if (byte == '{' || byte == '[' || byte == '(') {
    brackets_ += byte == '{' ? '}' : ']';
    wants_key_ = byte == '{';
    if (byte == '(') byte = '[';
  } else if (byte == '}' || byte == ']' || byte == ')') {
    if (byte == ')') byte = brackets_.back();
    brackets_.pop_back();
  } else if (byte == ',') {
    wants_key_ = brackets_.back() == '}';
    if (brackets_.size() == 1) types_ = value_type::string;
  }
  mender_.read(byte, out);
  return true;
}

void LiteralReader::write(std::string_view json, std::string& out) {
  for (const char byte : json) mender_.read(byte, out);
}

}  // namespace troupe
