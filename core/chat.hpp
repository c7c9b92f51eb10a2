// A conversation, before a chat template has made it a prompt.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace troupe {

struct ChatMessage {
  std::string role;
  std::optional<std::string> content;  ///< Undefined in the template where unset.
  std::string other_fields_json;       ///< Empty, or a JSON object: `name`, `tool_calls` and so on.
  /// The texts that `content` was joined from, for a template that reads content as a list.
  std::optional<std::vector<std::string>> parts;
};

struct Chat {
  std::vector<ChatMessage> messages;
  bool add_generation_prompt = true;    ///< End with the opening of an assistant's turn.
  bool continue_final_message = false;  ///< End inside the last message instead.
  std::string variables_json;           ///< Empty, or a JSON object of more template variables.
};

}  // namespace troupe
