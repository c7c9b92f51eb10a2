// Writes a choice's text as an assistant's message, whole or delta by delta.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

#include "api/chat/message_format.hpp"
#include "core/output.hpp"
#include "text/syntax/call_splitter.hpp"
#include "text/syntax/trailing_calls.hpp"

namespace troupe {

class MessageWriter {
 public:
  /// `format` must outlive the writer.
  explicit MessageWriter(const MessageFormat& format);

  boost::json::object whole(std::span<const ChoiceOutput> outputs);
  boost::json::object delta(const ChoiceOutput& output);

  /// Once all the text is written. `tool_calls` means that every call has arguments that parse.
  std::string_view name_of_finish(FinishReason reason) const;

 private:
  boost::json::object write(std::span<const ChoiceOutput> outputs, bool is_last, bool is_delta);
  CallSplitter::Result split_calls(std::string text, bool is_last);

  const MessageFormat& format_;
  std::optional<CallSplitter> calls_;
  std::optional<TrailingCalls> trailing_;  ///< Reads the content that `calls_` leaves.
  bool has_trailing_calls_ = false;
  bool has_started_ = false;
  bool has_parts_ = false;  ///< There has been reasoning or a call, so content may be null.
};

}  // namespace troupe
