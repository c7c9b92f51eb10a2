#include "api/chat/chat_options.hpp"

#include <string>

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"

namespace troupe {

std::string describe(const ChatFlags& flags) {
  const auto name = [](const auto& syntax) -> std::string_view {
    if (!syntax) return "auto";
    return *syntax == nullptr ? "none" : (*syntax)->names.front();
  };
  return fmt::format("{} {} {} {} {}", name(flags.calls), name(flags.reasoning),
                     flags.enable_auto_tool_choice, flags.default_variables_json,
                     flags.disabled_thinking_effort);
}

ChatOptions choose_chat_options(const ChatFlags& flags, const TokenizerConfig& config) {
  const std::string source = config.chat_template.value_or("") + config.tool_template.value_or("");
  ChatOptions options{.enable_auto_tool_choice = flags.enable_auto_tool_choice,
                      .calls = flags.calls.value_or(detect_call_syntax(source)),
                      .reasoning = flags.reasoning.value_or(detect_reasoning_syntax(source)),
                      .default_variables_json = flags.default_variables_json,
                      .disabled_thinking_effort = flags.disabled_thinking_effort};
  if (options.calls == nullptr && flags.enable_auto_tool_choice) {
    throw SetupError(
        "--enable-auto-tool-choice requires --tool-call-parser, unless the chat template shows how "
        "the model writes calls");
  }
  if (options.calls != nullptr && !flags.calls) {
    options.enable_auto_tool_choice = true;
    spdlog::info("picked --tool-call-parser {} from the chat template; \"none\" turns it off",
                 options.calls->names.front());
  }
  if (options.reasoning != nullptr && !flags.reasoning) {
    options.is_reasoning_picked = true;
    spdlog::info("picked --reasoning-parser {} from the chat template; \"none\" turns it off",
                 options.reasoning->names.front());
  } else if (options.reasoning != nullptr) {
    options.unopened = options.reasoning->unopened;
  }
  if (options.calls != nullptr && !options.calls->needs_reasoning.empty())
    options.reasoning = find_reasoning_syntax(options.calls->needs_reasoning);
  return options;
}

}  // namespace troupe
