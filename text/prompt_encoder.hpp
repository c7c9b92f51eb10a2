// Turns any kind of prompt into tokens.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/request.hpp"
#include "core/request_limits.hpp"
#include "text/chat_template.hpp"
#include "text/read_file.hpp"
#include "text/tokenizer.hpp"
#include "text/tokenizer_config.hpp"

namespace troupe {

struct PromptEncoder {
  Tokenizer tokenizer;
  std::optional<ChatTemplate> chat_template;
  std::string why_no_template = "this model has no chat template";
  TokenizerConfig config;                ///< With the source of the template in use.
  bool joins_pairs_by_template = false;  ///< As a chat of a "query" and a "document".

  /// Thread-safe, as is the next. Throws RequestError.
  std::vector<TokenId> encode(const Prompt& prompt) const;

  /// The same prompt as tokens. A cut spares the special tokens that are added here, and takes from
  /// the longer text of a pair first. With no cut the tokens may not fit, but a text that is far
  /// too long is refused.
  Prompt encode_within(const Prompt& prompt, PromptRoom room) const;

  /// The config's `eos_token`, if the tokenizer has it.
  std::optional<TokenId> end_token() const;
};

struct TemplateOptions {
  std::optional<std::string> source;  ///< Takes the place of the checkpoint's templates.
  int max_nesting = RequestLimits{}.max_nesting;
};

/// `folder` is for messages. Throws SetupError, but not for a fault in the checkpoint's own
/// template: completions work without one.
PromptEncoder read_prompt_encoder(std::string_view folder, const ReadFile& read,
                                  const TemplateOptions& options);

}  // namespace troupe
