// Reads arguments whose values lie between tags, and gives them the types of the tool's schema.
#pragma once

#include <cstdint>
#include <string>

#include "text/syntax/arguments_mender.hpp"
#include "text/syntax/arguments_reader.hpp"
#include "text/syntax/parameter_types.hpp"
#include "text/syntax/syntax.hpp"

namespace troupe {

/// A value that can only be a string is given as it comes, and any other when it ends.
class TaggedReader final : public ArgumentsReader {
 public:
  /// Both must outlive it.
  TaggedReader(const ArgumentSyntax& syntax, const ParameterTypes& parameters);

  bool read(char byte, std::string& out) override;
  void finish(std::string& out) override;

  bool is_closed() const override { return place_ == Place::end; }
  bool is_in_string() const override { return place_ == Place::value; }

 private:
  enum class Place : std::uint8_t { start, between, key, after_key, value, end };

  bool read_between(char byte, std::string& out);
  bool read_key(char byte, std::string& out);
  bool read_after_key(char byte, std::string& out);
  void read_value(char byte, std::string& out);
  void end_value(std::string& out);

  const ArgumentSyntax& syntax_;
  const ParameterTypes& parameters_;
  std::string after_key_;  ///< Without white space, as is the next.
  std::string after_value_;
  std::string padded_end_;
  Place place_ = Place::start;
  std::string key_;
  std::string held_;  ///< A tag so far, or what has not been given of a value.
  ValueTypes types_ = 0;
  bool has_entries_ = false;
  bool may_be_padding_ = false;
  QuoteTracker quoted_;  ///< Follows an array or an object, whose strings may hold any tag.
};

}  // namespace troupe
