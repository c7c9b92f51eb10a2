// Reads a call that is a JSON object with a name and arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "text/syntax/arguments_mender.hpp"
#include "text/syntax/call_reader.hpp"

namespace troupe {

/// It follows only the strings and brackets of the arguments, and gives them as they were written,
/// but for slips that can be mended. Boost's stream parser would not do: it gives values, and
/// nothing of a text that has a fault.
class ObjectCallReader final : public CallReader {
 public:
  /// With `needs_arguments`, an object that has only a name is not a call.
  explicit ObjectCallReader(bool needs_arguments) : needs_arguments_(needs_arguments) {}

  /// Takes the bytes after the opening brace.
  bool read(char byte) override;
  void finish() override { mender_.flush(arguments_); }

  bool is_call() const override { return name_ && arguments_stage_ != Stage::absent; }
  bool is_closed() const override { return place_ == Place::end; }
  bool is_in_string() const override { return quoted_.is_open(); }
  bool has_whole_arguments() const override { return arguments_stage_ == Stage::whole; }

  const std::string& name() const override { return name_.value(); }
  std::string take_arguments() override;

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
  QuoteTracker quoted_;

  std::optional<std::string> name_;
  ArgumentsMender mender_;
  std::string arguments_;
  std::size_t num_taken_ = 0;
  Stage arguments_stage_ = Stage::absent;
};

}  // namespace troupe
