// Reads the body of a request for a response.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "api/chat/chat_options.hpp"
#include "api/chat/message_format.hpp"
#include "api/field.hpp"
#include "api/responses/tool_parsing.hpp"
#include "core/error.hpp"
#include "core/request.hpp"
#include "core/request_limits.hpp"
#include "core/support/json.hpp"

namespace troupe::responses {

/// For a field that names an earlier response. Its status is 404.
class NotStored : public RequestError {
 public:
  NotStored(std::string field, std::string_view id);
};

struct Options {
  std::string id;
  bool stream = false;
  MessageFormat message;
  ToolNames tools;
  JsonObjectWriter settings;  ///< The fields that the response repeats.
  std::int64_t settings_bytes = 0;
};

struct Parsed {
  Request request;
  Options options;
};

Parsed parse_request(const Field& body, std::string_view id_header, const RequestLimits& limits,
                     const ChatOptions& chat);

}  // namespace troupe::responses
