// Parts the reasoning between two tags, such as `<think>` and `</think>`, from what follows it, as
// the text comes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/syntax/call_splitter.hpp"
#include "text/syntax/reasoning_reader.hpp"

namespace troupe {

/// The newlines next to a tag go with it, since templates put them back.
///
/// A model may go from its reasoning straight to a call, with no closer. It may also draft a call,
/// close the reasoning, and then answer. So from a call on, the text is held until that is known.
class ReasoningSplitter final : public ReasoningReader {
 public:
  explicit ReasoningSplitter(const ReplyFormat& format);

  Result push(std::string_view text, bool is_last) override;
  bool is_stray_closer(std::string_view token) const override;

 private:
  enum class Place : std::uint8_t { start, after_opener, reasoning, call, after_closer, rest };

  void read(char byte, Result& result);
  void read_start(char byte, Result& result);
  void read_reasoning(char byte, Result& result);
  void leave_start(Result& result);
  void read_call(char byte, Result& result);
  void end_in_call(Result& result);
  void leave_call(Result& result);

  const ReplyFormat& format_;
  const ReasoningSyntax& syntax_;
  Place place_;
  std::string held_;          ///< White space, then the first bytes of a tag.
  std::size_t tag_size_ = 0;  ///< How many of those there are.

  std::string_view call_opener_;       ///< Empty unless a call can end the reasoning.
  std::optional<CallSplitter> calls_;  ///< Follows what is held, from a call's opener on.
  std::optional<std::size_t> closer_;  ///< Where in `held_` a closer follows the calls.
  bool is_rereading_ = false;          ///< What was held for a call, which is now reasoning.
};

}  // namespace troupe
