// Reads `system` and `messages` as a chat.
#pragma once

#include "api/field.hpp"
#include "core/chat.hpp"

namespace troupe::anthropic {

/// As in Anthropic's own API, neighbours in one role are one message, and the reply goes on from
/// an assistant's text that ends the chat.
Chat parse_history(const Field& body, int max_nesting);

}  // namespace troupe::anthropic
