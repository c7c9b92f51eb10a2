// The chat template and the named special tokens that a checkpoint keeps beside its tokenizer.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

struct TokenizerConfig {
  std::optional<std::string> chat_template;
  std::optional<std::string> tool_template;           ///< The one named `tool_use`.
  std::map<std::string, std::string> special_tokens;  ///< "bos_token" -> "<s>", and so on.
};

/// Takes the contents of `tokenizer_config.json` and `special_tokens_map.json`; an absent file is
/// an empty string. Throws a SetupError that names the fault.
TokenizerConfig parse_tokenizer_config(std::string_view tokenizer_config_json,
                                       std::string_view special_tokens_map_json);

}  // namespace troupe
