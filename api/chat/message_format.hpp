// How the text of one request's choices is to be read as an assistant's message.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace troupe {

inline constexpr std::string_view reasoning_opener = "<think>";
inline constexpr std::string_view reasoning_closer = "</think>";

/// What marks calls in a text. Each call is a JSON object with a name and arguments.
struct CallSyntax {
  std::string_view opener;  ///< Starts with `<` and has no other, as does the closer. May be empty.
  std::string_view closer;  ///< May be empty, and the model may leave it out.
  bool needs_opener = true;  ///< Or else calls may also start the text without it.
  std::string_view arguments_key = "arguments";  ///< The one that the model is used to.
  bool may_trail = false;  ///< Calls to offered tools may also end the text without an opener.
};

inline constexpr CallSyntax hermes_syntax{.opener = "<tool_call>", .closer = "</tool_call>"};
inline constexpr CallSyntax llama3_syntax{.opener = "<|python_tag|>",
                                          .needs_opener = false,
                                          .arguments_key = "parameters",
                                          .may_trail = true};
/// What a model writes when it is made to call a tool.
inline constexpr CallSyntax forced_syntax{.needs_opener = false};

/// What a choice's text starts as.
enum class ReasoningStart : std::uint8_t {
  content,    ///< It has no reasoning.
  if_opened,  ///< Reasoning if it starts with `<think>`, and else content.
  reasoning,  ///< Reasoning, with `<think>` or without.
  continued,  ///< The middle of reasoning that the last message began.
};

struct MessageFormat {
  std::optional<CallSyntax> calls;  ///< Unset leaves calls in the content.
  bool parallel_calls = true;       ///< Or else those after the first are dropped.
  bool is_named_call = false;       ///< It finishes with `stop`, as in OpenAI's API.
  ReasoningStart reasoning = ReasoningStart::content;  ///< Unless the prompt's end says otherwise.
  bool include_reasoning = true;
  std::string echo;                  ///< Goes in front of the content.
  std::set<std::string> tool_names;  ///< Those on offer, where the syntax lets calls trail.
};

}  // namespace troupe
