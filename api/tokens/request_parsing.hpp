// Reads the body of /inference/v1/generate, whose prompt is token ids.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "api/field.hpp"
#include "core/request.hpp"
#include "core/request_limits.hpp"

namespace troupe::tokens {

/// What shapes the reply, but is no concern of the engine's.
struct ReplySettings {
  std::string id;
  bool stream = false;
  bool include_usage = false;
  bool return_prompt = false;
  std::optional<int> prompt_logprobs;
  bool has_logprobs = false;
  bool are_alternatives_ranked = true;  ///< Or else they are those that the request listed.
};

struct ParsedRequest {
  Request request;
  ReplySettings reply;
};

/// Checks types, and refuses what is not supported. Ranges are the engine's to check.
ParsedRequest parse_request(const Field& body, std::string_view id_header,
                            const RequestLimits& limits);

}  // namespace troupe::tokens
