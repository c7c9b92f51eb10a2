#include "text/syntax/object_call_reader.hpp"

#include <utility>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"

namespace troupe {
namespace {

/// Unset unless `json` is a valid JSON string.
std::optional<std::string> string_in(std::string_view json) {
  if (!json.starts_with('"')) return std::nullopt;
  try {
    return std::string(parse_json(json).as_string());
  } catch (const JsonError&) {
    return std::nullopt;
  }
}

}  // namespace

bool ObjectCallReader::read(char byte) {
  if (place_ == Place::end) return false;
  if (place_ == Place::value) return read_value(byte);
  if (place_ == Place::key) return !follow(byte) || end_key();
  if (is_json_space(byte)) return true;
  if (place_ == Place::before_key) return read_before_key(byte);
  if (place_ == Place::before_colon) {
    place_ = Place::before_value;
    return byte == ':';
  }
  place_ = Place::value;
  if (member_ == Member::arguments && byte == '{') arguments_stage_ = Stage::open;
  return read_value(byte);
}

std::string ObjectCallReader::take_arguments() {
  return arguments_.substr(std::exchange(num_taken_, arguments_.size()));
}

bool ObjectCallReader::read_before_key(char byte) {
  if (byte == '"') {
    place_ = Place::key;
    follow(byte);
  } else if (byte == '}') {
    place_ = Place::end;
    if (arguments_stage_ == Stage::absent && !needs_arguments_) {
      arguments_ = "{}";
      arguments_stage_ = Stage::whole;
    }
  }
  return byte == '"' || byte == '}' || byte == ',';
}

bool ObjectCallReader::read_value(char byte) {
  if (!is_in_string()) {
    if (byte == '<') return false;  // A tag, after brackets that were left open.
    const bool ends_word = depth_ == 0 && (byte == ',' || byte == '}' || is_json_space(byte));
    if (ends_word) return end_value() && read(byte);
  }
  return !follow(byte) || end_value();
}

bool ObjectCallReader::follow(char byte) {
  if (arguments_stage_ == Stage::open) {
    mender_.read(byte, arguments_);
  } else {
    text_ += byte;
  }
  if (is_in_string()) {
    quoted_.read(byte);
    return !is_in_string() && depth_ == 0;
  }
  if (byte == '"' || (byte == '\'' && arguments_stage_ == Stage::open)) quoted_.read(byte);
  if (byte == '{' || byte == '[') ++depth_;
  if ((byte != '}' && byte != ']') || depth_ == 0) return false;
  --depth_;
  return depth_ == 0;
}

/// An unknown key shows early that the object is no call, so that an answer in JSON still streams.
bool ObjectCallReader::end_key() {
  const std::optional<std::string> key = string_in(std::exchange(text_, {}));
  place_ = Place::before_colon;
  member_ = Member::other;
  if (key == "name" && !name_) member_ = Member::name;
  if ((key == "arguments" || key == "parameters") && arguments_stage_ == Stage::absent)
    member_ = Member::arguments;
  return member_ != Member::other || key == "type" || key == "id" || is_call();
}

bool ObjectCallReader::end_value() {
  const std::string text = std::exchange(text_, {});
  place_ = Place::before_key;
  if (member_ == Member::name) {
    if (arguments_stage_ != Stage::broken) name_ = string_in(text);
    return name_.has_value();
  }
  if (member_ == Member::other) return true;
  if (arguments_stage_ == Stage::absent) {  // Some models put them in a string, as the API does.
    const std::optional<std::string> inner = text == "null" ? "" : string_in(text);
    if (!inner) return false;
    for (const char byte : inner->empty() ? "{}" : *inner) mender_.read(byte, arguments_);
    mender_.flush(arguments_);
    if (!is_json_object(arguments_)) return false;
  }
  // What has been streamed cannot be taken back, so a broken call stays one.
  arguments_stage_ = is_json_object(arguments_) ? Stage::whole : Stage::broken;
  return true;
}

}  // namespace troupe
