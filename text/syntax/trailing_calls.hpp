// Finds calls that end a text with nothing to mark them, as in `Let me check. {"name": …}`.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/syntax/call_splitter.hpp"
#include "text/syntax/object_call_reader.hpp"

namespace troupe {

/// Prose may also quote JSON, so an object is a call only if it names an offered tool, has whole
/// arguments, and is followed by nothing but more calls. They may be in a list or a code fence.
/// Joined, its results do not depend on how the text is split.
class TrailingCalls {
 public:
  /// `format` must outlive it.
  explicit TrailingCalls(const ReplyFormat& format) : format_(&format) {}

  /// Gives the text that is sure to be content, and holds back the rest.
  std::string push(std::string_view text);

  /// At the end of the text: the calls, or else what was held, as content.
  CallSplitter::Result finish();
  /// Gives up on what is held.
  std::string release();

 private:
  /// Each says whether the byte may belong to the calls. If not, all that is held is content.
  bool read(char byte);
  bool read_tick();
  bool read_between(char byte);
  bool end_object();

  const ReplyFormat* format_;
  std::string held_;
  std::optional<ObjectCallReader> reader_;
  std::vector<CallDelta> calls_;
  int num_ticks_ = 0;            ///< In the run of backticks that is being read.
  bool is_in_fence_ = false;     ///< The text has opened a code fence, and not closed it.
  bool holds_fence_ = false;     ///< What is held has the opening of a fence.
  bool is_in_language_ = false;  ///< In the word after that opening, such as `json`.
  bool holds_bracket_ = false;
};

}  // namespace troupe
