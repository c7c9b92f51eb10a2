// Turns the usual slips in a call's arguments into JSON, a byte at a time.
#pragma once

#include <string>
#include <string_view>

namespace troupe {

/// It mends only what has one meaning: a raw control character or a stray backslash in a string, a
/// comma before a closing bracket, and Python's single quotes, `True`, `False` and `None`. JSON
/// passes unchanged.
class ArgumentsMender {
 public:
  /// Appends to `out`, but holds back a comma, a word or an escape until it is known what it is.
  void read(char byte, std::string& out);
  /// Gives what is held as it was written, for a text that is cut short.
  void flush(std::string& out);

 private:
  void read_in_string(char byte, std::string& out);
  void read_escape(char byte, std::string& out);

  std::string held_;
  char quote_ = 0;  ///< That opened the string being read, if any.
};

/// Follows a string from its opening quote, single or double, to its closing one.
class QuoteTracker {
 public:
  void read(char byte);
  bool is_open() const { return quote_ != 0; }

 private:
  char quote_ = 0;
  bool is_escaped_ = false;
};

/// What goes between the quotes of a JSON string. `bytes` may end inside a character.
std::string escaped_for_json(std::string_view bytes);

/// Without the white space at either end.
std::string_view trimmed(std::string_view text);

inline constexpr int max_arguments_depth = 512;  // Python's parser gives up at about 1,000.

/// Whether a client can parse `text`, and gets an object.
bool is_json_object(std::string_view text);

constexpr bool is_json_space(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

}  // namespace troupe
