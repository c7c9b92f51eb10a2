// How the served model writes tool calls and reasoning.
#pragma once

#include <cstdint>

namespace troupe {

enum class ToolFormat : std::uint8_t {
  none,
  hermes,       ///< `<tool_call>{"name": …, "arguments": …}</tool_call>`, anywhere in the text.
  llama3_json,  ///< `{"name": …, "parameters": …}` first or last, or after `<|python_tag|>`.
};

/// Both put reasoning before `</think>`. They differ where nothing has opened it with `<think>`.
enum class ReasoningFormat : std::uint8_t {
  none,
  deepseek_r1,  ///< Such text is reasoning.
  qwen3,        ///< Such text is content.
};

struct ChatOptions {
  bool enable_auto_tool_choice = false;
  ToolFormat tool_format = ToolFormat::none;
  ReasoningFormat reasoning_format = ReasoningFormat::none;
};

}  // namespace troupe
