// Turns a call's arguments into JSON, a byte at a time.
#pragma once

#include <string>

namespace troupe {

class ArgumentsReader {
 public:
  virtual ~ArgumentsReader() = default;

  /// Appends to `out`. False for the first byte that is no part of the arguments.
  virtual bool read(char byte, std::string& out) = 0;
  /// Gives what is held, for a text that is cut short.
  virtual void finish(std::string& out) = 0;

  virtual bool is_closed() const = 0;
  virtual bool is_in_string() const = 0;
};

}  // namespace troupe
