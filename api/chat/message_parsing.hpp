// Reads one message of a chat.
#pragma once

#include "api/field.hpp"
#include "core/chat.hpp"

namespace troupe {

/// Its content is always set. It takes every message that a reply can hold, even one cut short.
ChatMessage parse_message(const Field& message, int max_nesting);

}  // namespace troupe
