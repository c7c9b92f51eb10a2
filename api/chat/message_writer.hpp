// Writes a choice's text as an assistant's message, whole or delta by delta.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include <boost/json/fwd.hpp>

#include "api/chat/call_splitter.hpp"
#include "api/chat/message_format.hpp"
#include "api/chat/reasoning_splitter.hpp"
#include "api/chat/trailing_calls.hpp"
#include "core/finish_reason.hpp"
#include "core/ids.hpp"

namespace troupe {

class Tokenizer;

class MessageWriter {
 public:
  /// `format` must outlive the writer.
  MessageWriter(const MessageFormat& format, const Tokenizer& tokenizer,
                std::span<const TokenId> prompt);

  boost::json::object whole(std::string_view text);
  boost::json::object delta(std::string_view text, bool is_last);

  /// Once all the text is written. `tool_calls` means that every call has arguments that parse.
  std::string_view name_of_finish(FinishReason reason) const;

 private:
  boost::json::object write(std::string_view text, bool is_last, bool is_delta);
  CallSplitter::Result split_calls(std::string text, bool is_last);

  const MessageFormat& format_;
  bool is_plain_;  ///< All of the text is content.
  ReasoningSplitter reasoning_;
  std::optional<CallSplitter> calls_;
  std::optional<TrailingCalls> trailing_;  ///< Reads the content that `calls_` leaves.
  bool has_trailing_calls_ = false;
  bool has_started_ = false;
  bool has_parts_ = false;  ///< There has been reasoning or a call, so content may be null.
};

/// Whether a tag of the format is a token that `skip_special_tokens` would drop.
bool has_special_tags(const MessageFormat& format, const Tokenizer& tokenizer);

}  // namespace troupe
