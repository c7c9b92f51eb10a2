// Reads the prompts of a request's body: text, token ids or a conversation.
#pragma once

#include <vector>

#include "api/chat/chat_options.hpp"
#include "api/field.hpp"
#include "core/request.hpp"

namespace troupe {

/// From `prompt`: a string, token ids, or a list of either.
std::vector<Prompt> parse_prompts(const Field& body);

/// How many `parse_prompts` would give, without reading any.
std::size_t count_prompts(const Field& body);

/// From `messages`, and the fields that steer the chat template. `tools` are from `parse_tools`.
Prompt parse_chat(const Field& body, const boost::json::array& tools, const ChatOptions& options,
                  int max_nesting);

}  // namespace troupe
