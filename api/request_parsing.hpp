// Reads the body of a completion or a chat completion.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/chat/chat_options.hpp"
#include "api/chat/message_format.hpp"
#include "api/field.hpp"
#include "core/request.hpp"
#include "core/validation.hpp"

namespace troupe {

enum class Endpoint : std::uint8_t { completions, chat };

/// What shapes the reply but is no concern of the engine's.
struct ReplyOptions {
  Endpoint endpoint = Endpoint::completions;
  std::string id;
  std::string model;
  int n = 1;
  bool stream = false;
  bool include_usage = false;
  bool continuous_usage_stats = false;
  bool include_metrics = true;
  bool echo = false;
  std::vector<std::optional<std::string>>
      prompt_texts;  ///< To echo; unset where tokens must be decoded.
  bool return_token_ids = false;
  bool skip_special_tokens = true;
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;
  MessageFormat message;

  bool repeats_prompt() const { return echo || return_token_ids || prompt_logprobs; }
  /// About how many JSON values a token takes.
  std::int64_t values_per_token() const {
    const auto alternatives = std::max(logprobs, prompt_logprobs);
    return alternatives ? 8 * (std::int64_t{*alternatives} + 1) : 1;
  }
  /// About how many a whole reply has.
  std::int64_t num_values(std::int64_t prompt_tokens, std::int64_t output_tokens,
                          std::int64_t num_choices) const {
    const std::int64_t num_tokens = output_tokens + (repeats_prompt() ? prompt_tokens * n : 0);
    return num_tokens * values_per_token() + 25 * num_choices;
  }
};

struct GenerationRequest {
  Request request;
  ReplyOptions reply;
};

/// Checks types, and refuses what is not supported. Ranges are the engine's to check.
/// `id_header` is the X-Request-Id header, or empty.
GenerationRequest parse_generation_request(Endpoint endpoint, const Field& body,
                                           std::string_view id_header, const RequestLimits& limits,
                                           const ChatOptions& chat);

/// Throws a RequestError for a known field that would change the result and is not supported.
void refuse_unsupported_fields(const Field& body);

}  // namespace troupe
