// Writes a choice's text as an assistant's message, whole or delta by delta.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

#include "api/chat/message_splitter.hpp"

namespace troupe {

class MessageWriter {
 public:
  /// `format` must outlive the writer.
  explicit MessageWriter(const MessageFormat& format) : format_(format), splitter_(format) {}

  boost::json::object whole(std::span<const ChoiceOutput> outputs);
  boost::json::object delta(const ChoiceOutput& output);

  /// Once all the text is written. `tool_calls` means that every call has arguments that parse.
  std::string_view name_of_finish(FinishReason reason) const;

 private:
  boost::json::object write(std::span<const ChoiceOutput> outputs, bool is_last, bool is_delta);

  const MessageFormat& format_;
  MessageSplitter splitter_;
  bool has_started_ = false;
  bool has_parts_ = false;  ///< There has been reasoning or a call, so content may be null.
};

}  // namespace troupe
