// Reads `instructions` and `input` as a chat.
#pragma once

#include "api/field.hpp"
#include "core/chat.hpp"

namespace troupe::responses {

/// The items of one response become one message. The reply goes on from a last message whose
/// status says that it is unfinished.
Chat parse_input(const Field& body, int max_nesting);

}  // namespace troupe::responses
