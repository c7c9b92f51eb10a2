// What shapes the reply of a completion or a chat, but is no concern of the engine's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/chat/message_format.hpp"

namespace troupe {

enum class Endpoint : std::uint8_t { completions, chat };

struct ReplyOptions {
  Endpoint endpoint = Endpoint::completions;
  std::string id;
  int n = 1;
  bool stream = false;
  bool include_usage = false;
  bool continuous_usage_stats = false;
  bool echo = false;  ///< Of a completion. A chat's is in `message`.
  /// To echo; unset where tokens must be decoded.
  std::vector<std::optional<std::string>> prompt_texts;
  bool return_token_ids = false;
  bool return_prompt_text = false;
  bool return_weight_versions = false;
  std::optional<bool> tokens_as_ids;  ///< In logprobs. Unset leaves it to the server.
  bool skip_special_tokens = true;
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;
  MessageFormat message;
};

}  // namespace troupe
