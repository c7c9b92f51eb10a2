// Parts a reply's reasoning from the rest, which is content and calls, as the text comes.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "text/syntax/reply_format.hpp"

namespace troupe {

/// Joined, its results do not depend on how the text is split. Given whole UTF-8 it gives whole
/// UTF-8.
class ReasoningReader {
 public:
  struct Result {
    std::string reasoning;
    std::string rest;
  };

  virtual ~ReasoningReader() = default;

  /// Holds back what may yet be a marker, unless the text `is_last`.
  virtual Result push(std::string_view text, bool is_last) = 0;

  /// Whether `token` would close the reasoning, but none is open.
  virtual bool is_stray_closer(std::string_view /*token*/) const { return false; }
};

/// Null if the text starts as content. `format` must outlive the reader.
std::unique_ptr<ReasoningReader> make_reasoning_reader(const ReplyFormat& format);

}  // namespace troupe
