// Reads arguments whose values show their types: JSON, Python's keyword arguments, and Gemma's.
#pragma once

#include <string>
#include <string_view>

#include "text/syntax/arguments_mender.hpp"
#include "text/syntax/arguments_reader.hpp"
#include "text/syntax/syntax.hpp"

namespace troupe {

/// It respells brackets, bare keys and strings between markers, and leaves the rest to the mender.
class LiteralReader final : public ArgumentsReader {
 public:
  explicit LiteralReader(const ArgumentSyntax& syntax) : syntax_(syntax) {}

  bool read(char byte, std::string& out) override;
  void finish(std::string& out) override;

  bool is_closed() const override { return has_begun_ && brackets_.empty(); }
  bool is_in_string() const override { return is_in_raw_string_ || quoted_.is_open(); }

 private:
  void read_raw_string(char byte, std::string& out);
  bool read_quote(char byte, std::string& out);
  bool read_key(char byte, std::string& out);
  bool read_punctuation(char byte, std::string& out);
  void write(std::string_view json, std::string& out);

  const ArgumentSyntax& syntax_;
  ArgumentsMender mender_;
  std::string brackets_;  ///< The ones that will close the JSON, innermost last.
  std::string held_;      ///< The first bytes of the syntax's quote.
  std::string key_;       ///< A bare one that is being read.
  QuoteTracker quoted_;
  bool has_begun_ = false;
  bool wants_key_ = false;
  bool is_in_raw_string_ = false;
};

}  // namespace troupe
