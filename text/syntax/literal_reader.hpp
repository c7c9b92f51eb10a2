// Reads arguments whose values show their types: JSON, Python's keyword arguments, and Gemma's.
#pragma once

#include <string>
#include <string_view>

#include "text/syntax/arguments_mender.hpp"
#include "text/syntax/arguments_reader.hpp"
#include "text/syntax/parameter_types.hpp"
#include "text/syntax/syntax.hpp"

namespace troupe {

/// It respells brackets, bare keys and strings between markers, and leaves the rest to the mender.
/// Some models put every value between the markers, so a parameter that cannot be a string gets
/// its type back.
class LiteralReader final : public ArgumentsReader {
 public:
  /// Both must outlive it.
  LiteralReader(const ArgumentSyntax& syntax, const ParameterTypes& parameters)
      : syntax_(syntax), parameters_(parameters) {}

  bool read(char byte, std::string& out) override;
  void finish(std::string& out) override;

  bool is_closed() const override { return has_begun_ && brackets_.empty(); }
  bool is_in_string() const override { return is_in_raw_string_ || quoted_.is_open(); }

 private:
  void read_raw_string(char byte, std::string& out);
  bool read_quote(char byte, std::string& out);
  bool read_key(char byte, std::string& out);
  bool read_punctuation(char byte, std::string& out);
  bool is_typed() const { return brackets_.size() == 1 && (types_ & value_type::string) == 0; }
  void write(std::string_view json, std::string& out);

  const ArgumentSyntax& syntax_;
  const ParameterTypes& parameters_;
  ArgumentsMender mender_;
  std::string brackets_;  ///< The ones that will close the JSON, innermost last.
  std::string held_;      ///< The first bytes of the syntax's quote, or all of a typed value.
  std::string key_;       ///< A bare one that is being read.
  QuoteTracker quoted_;
  ValueTypes types_ = value_type::string;  ///< Of the parameter that is being read.
  bool has_begun_ = false;
  bool wants_key_ = false;
  bool is_in_raw_string_ = false;
};

}  // namespace troupe
