// Parts a choice's text into reasoning, content and calls, which every dialect then spells its way.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/chat/message_format.hpp"
#include "core/output.hpp"
#include "text/syntax/call_splitter.hpp"
#include "text/syntax/trailing_calls.hpp"

namespace troupe {

/// More of a message. A call's first delta always has an id.
struct MessageParts {
  std::string reasoning;
  std::string content;
  std::vector<CallDelta> calls;
};

class MessageSplitter {
 public:
  /// `format` must outlive the splitter.
  explicit MessageSplitter(const MessageFormat& format);

  MessageParts push(std::span<const ChoiceOutput> outputs, bool is_last, bool is_streamed);

  /// Once all the text is pushed: whether there are calls, and each has arguments that parse.
  bool has_whole_calls() const {
    return has_trailing_calls_ || (calls_ && calls_->has_whole_calls());
  }

 private:
  CallSplitter::Result split_calls(std::string text, bool is_last);

  const MessageFormat& format_;
  std::optional<CallSplitter> calls_;
  std::optional<TrailingCalls> trailing_;  ///< Reads the content that `calls_` leaves.
  bool has_trailing_calls_ = false;
};

}  // namespace troupe
