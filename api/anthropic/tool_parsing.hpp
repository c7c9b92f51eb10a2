// Reads the tools of a request for a message.
#pragma once

#include "api/chat/chat_parsing.hpp"
#include "api/field.hpp"

namespace troupe::anthropic {

/// A template has one list of tools, so these are the ones in force at the end of the chat: those
/// of `tools`, as the `tool_addition` and `tool_removal` blocks of system messages change them.
ToolUse parse_tool_use(const Field& body);

}  // namespace troupe::anthropic
