// Reads the body of a request for a message.
#pragma once

#include <string>
#include <string_view>

#include "api/chat/chat_options.hpp"
#include "api/chat/message_format.hpp"
#include "api/field.hpp"
#include "core/request.hpp"
#include "core/request_limits.hpp"

namespace troupe::anthropic {

struct Options {
  std::string id;
  bool stream = false;
  MessageFormat message;
};

struct Parsed {
  Request request;
  Options options;
};

Parsed parse_request(const Field& body, std::string_view id_header, const RequestLimits& limits,
                     const ChatOptions& chat);

/// Only the prompt that such a request would have.
Prompt parse_prompt(const Field& body, const RequestLimits& limits, const ChatOptions& chat);

}  // namespace troupe::anthropic
