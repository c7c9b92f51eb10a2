// How the served model writes tool calls and reasoning, and what its template is always told.
#pragma once

#include <optional>
#include <string>

#include "text/syntax/syntax.hpp"
#include "text/tokenizer_config.hpp"

namespace troupe {

/// The flags. An unset syntax is to be picked from the chat template, and a null one is none.
struct ChatFlags {
  bool enable_auto_tool_choice = false;
  std::optional<const CallSyntax*> calls;
  std::optional<const ReasoningSyntax*> reasoning;
  std::string default_variables_json;  ///< Empty, or a JSON object for the chat template.
  std::string disabled_thinking_effort = "auto";  ///< Or none, or low.
};

/// Equal for flags that give the same prompts and grammars.
std::string describe(const ChatFlags& flags);

struct ChatOptions {
  bool enable_auto_tool_choice = false;
  const CallSyntax* calls = nullptr;
  const ReasoningSyntax* reasoning = nullptr;
  Unopened unopened = Unopened::content;
  bool is_reasoning_picked = false;
  std::string default_variables_json;
  std::string disabled_thinking_effort = "auto";
};

/// Logs what it picks from the templates. Throws a SetupError if the flags need a syntax of calls
/// and there is none.
ChatOptions choose_chat_options(const ChatFlags& flags, const TokenizerConfig& config);

}  // namespace troupe
