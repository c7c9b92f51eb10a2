// Reads the fields of a chat that say whether its replies call tools and reason.
#pragma once

#include "api/chat/chat_options.hpp"
#include "api/chat/message_format.hpp"
#include "api/field.hpp"
#include "core/request.hpp"

namespace troupe {

/// `request` has its chat. It gets its `reply_format`, and any constraint that its tools ask for.
MessageFormat parse_message_format(const Field& body, const ChatOptions& options, Request& request);

}  // namespace troupe
