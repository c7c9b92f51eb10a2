// Parts the reasoning in `<think>` tags from what follows it, as the text comes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "api/chat/message_format.hpp"

namespace troupe {

/// Joined, its results do not depend on how the text is split. Given whole UTF-8 it gives whole
/// UTF-8. The newlines next to a tag go with it, since templates put them back.
class ReasoningSplitter {
 public:
  struct Result {
    std::string reasoning;
    std::string rest;
  };

  explicit ReasoningSplitter(ReasoningStart start);

  /// Holds back what may yet be a tag, unless the text `is_last`.
  Result push(std::string_view text, bool is_last);

 private:
  enum class Place : std::uint8_t { start, after_opener, reasoning, after_closer, rest };

  void read(char byte, Result& result);
  void read_start(char byte, Result& result);
  void read_reasoning(char byte, Result& result);
  void leave_start(Result& result);

  Place place_ = Place::start;
  bool needs_opener_;
  std::string held_;          ///< White space, then the first bytes of a tag.
  std::size_t tag_size_ = 0;  ///< How many of those there are.
};

}  // namespace troupe
