// The chat template and the named special tokens that a checkpoint keeps beside its tokenizer.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "text/read_file.hpp"

namespace troupe {

struct TokenizerConfig {
  std::optional<std::string> chat_template;
  std::optional<std::string> tool_template;           ///< The one named `tool_use`.
  std::map<std::string, std::string> special_tokens;  ///< "bos_token" -> "<s>", and so on.
  /// What sentence-transformers puts in front of a text, by its use, such as "query". The default
  /// is also under the empty name.
  std::map<std::string, std::string> task_prompts;
};

/// A template in a file of its own wins over one in `tokenizer_config.json`. Throws a SetupError
/// that names the fault.
TokenizerConfig read_tokenizer_config(const ReadFile& read);

}  // namespace troupe
