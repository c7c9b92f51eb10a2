// Reads the body of a completion or a chat completion.
#pragma once

#include <string_view>

#include "api/chat/chat_options.hpp"
#include "api/field.hpp"
#include "api/openai/reply_options.hpp"
#include "core/intake/validation.hpp"
#include "core/request.hpp"

namespace troupe {

struct GenerationRequest {
  Request request;
  ReplyOptions reply;
};

/// Checks types, and refuses what is not supported. Ranges are the engine's to check.
/// `id_header` is the X-Request-Id header, or empty.
GenerationRequest parse_generation_request(Endpoint endpoint, const Field& body,
                                           std::string_view id_header, const RequestLimits& limits,
                                           const ChatOptions& chat);

}  // namespace troupe
