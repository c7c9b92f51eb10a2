// Reads one tool call, a JSON object, a byte at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "api/chat/arguments_mender.hpp"

namespace troupe {

/// It follows only the strings and brackets of the arguments, and gives them as they were written,
/// but for slips that can be mended. Boost's stream parser would not do: it gives values, and
/// nothing of a text that has a fault.
class CallReader {
 public:
  /// With `needs_arguments`, an object that has only a name is not a call.
  explicit CallReader(bool needs_arguments) : needs_arguments_(needs_arguments) {}

  /// Takes the bytes after the opening brace. False for the first that is no part of the object,
  /// which has then ended, well or badly.
  bool read(char byte);

  /// Whether the name is known and the arguments have begun. Until then it may be any JSON.
  bool is_call() const { return name_ && arguments_stage_ != Stage::absent; }
  bool is_closed() const { return place_ == Place::end; }
  bool is_in_string() const { return quote_ != 0; }
  /// Whether they have ended, and are a JSON object.
  bool has_whole_arguments() const { return arguments_stage_ == Stage::whole; }
  const std::string& name() const { return name_.value(); }
  /// The text of the arguments that has come since this was last called.
  std::string take_arguments();
  /// Says that no more bytes will come, so that none of the arguments is held back.
  void finish() { mender_.flush(arguments_); }

 private:
  enum class Place : std::uint8_t { before_key, key, before_colon, before_value, value, end };
  enum class Member : std::uint8_t { name, arguments, other };
  enum class Stage : std::uint8_t { absent, open, whole, broken };

  bool read_before_key(char byte);
  bool read_value(char byte);
  /// Follows a key or a value, and says whether the byte closes it.
  bool follow(char byte);
  bool end_key();
  bool end_value();

  bool needs_arguments_;
  Place place_ = Place::before_key;
  Member member_ = Member::other;
  std::string text_;  ///< Of the key or value being read, unless that is an object of arguments.
  int depth_ = 0;
  char quote_ = 0;  ///< That opened the string being read, if any.
  bool is_escaped_ = false;

  std::optional<std::string> name_;
  ArgumentsMender mender_;
  std::string arguments_;
  std::size_t num_taken_ = 0;
  Stage arguments_stage_ = Stage::absent;
};

}  // namespace troupe
