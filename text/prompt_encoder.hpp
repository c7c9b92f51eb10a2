// Turns any kind of prompt into tokens.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/request.hpp"
#include "text/chat_template.hpp"
#include "text/tokenizer.hpp"
#include "text/tokenizer_config.hpp"

namespace troupe {

struct PromptEncoder {
  Tokenizer tokenizer;
  std::optional<ChatTemplate> chat_template;
  std::string why_no_template = "this model has no chat template";
  TokenizerConfig config;  ///< With the source of the template in use.

  /// Thread-safe. Throws RequestError, and does so without tokenizing if the text is longer than
  /// `max_tokens` of the longest token.
  std::vector<TokenId> encode(const Prompt& prompt, std::optional<int> max_tokens = {}) const;
};

}  // namespace troupe
