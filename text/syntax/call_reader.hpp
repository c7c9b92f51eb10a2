// Reads one tool call a byte at a time, and gives its arguments as JSON.
#pragma once

#include <string>

namespace troupe {

class CallReader {
 public:
  virtual ~CallReader() = default;

  /// False for the first byte that is no part of the call, which has then ended, well or badly.
  virtual bool read(char byte) = 0;
  /// Says that no more bytes will come, so that none of the arguments is held back.
  virtual void finish() = 0;

  /// Whether the name is known and the arguments have begun. Until then it may be any text.
  virtual bool is_call() const = 0;
  virtual bool is_closed() const = 0;
  /// Whether it is in a value, where markers are only text.
  virtual bool is_in_string() const = 0;
  /// Whether they have ended, and are a JSON object.
  virtual bool has_whole_arguments() const = 0;

  virtual const std::string& name() const = 0;
  /// Empty unless the syntax gives calls their ids.
  virtual std::string id() const { return {}; }
  /// The text of the arguments that has come since this was last called.
  virtual std::string take_arguments() = 0;
};

}  // namespace troupe
