// How the text of one request's choices is to be written as an assistant's message.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "text/syntax/reply_format.hpp"

namespace troupe {

/// Told of each delta of a stream, or each choice of a whole reply, that is searched for calls.
using OnToolParse = std::function<void(bool is_streamed, bool found_call)>;

struct MessageFormat {
  std::shared_ptr<const ReplyFormat> reply;  ///< Null if all of the text is content.
  bool is_named_call = false;                ///< It finishes with `stop`, as in OpenAI's API.
  bool always_has_content = false;           ///< It is empty where it would be null.
  /// As in a plain chat, which is what a client expects that has no tools and asked for no parser.
  bool deltas_have_content = false;
  bool include_reasoning = true;
  std::string echo;           ///< Goes in front of the content.
  OnToolParse on_tool_parse;  ///< May be empty.
};

}  // namespace troupe
