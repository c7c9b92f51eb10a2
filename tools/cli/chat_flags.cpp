// The flags for tool calls, reasoning and the chat template's variables.
#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "tools/cli/serve_sections.hpp"

namespace troupe {
namespace {

/// The names are too many for one line of the help, so they go in its text.
template <class Syntax>
void add_parser_flag(Section section, const std::string& flag, std::optional<const Syntax*>& target,
                     std::span<const Syntax> syntaxes, std::string help) {
  std::map<std::string, std::optional<const Syntax*>> named{{"none", nullptr}};
  for (const Syntax& syntax : syntaxes) {
    for (const std::string_view name : syntax.names) {
      named.emplace(name, &syntax);
      help.append(" ").append(name).append(",");
    }
  }
  section.one_of(flag, target, named, help + " or none. Default: what the chat template shows.")
      ->get_validator(0)
      ->description("");
}

std::string check_variables(const std::string& text) try {
  const boost::json::value variables = parse_json(text);
  const bool has_messages = variables.is_object() && variables.get_object().contains("messages");
  return has_messages ? "cannot replace \"messages\"" : "";
} catch (const JsonError& error) {
  return std::string("is not valid JSON: ") + error.what();
}

}  // namespace

void add_chat_flags(Section section, ChatFlags& chat) {
  add_parser_flag(section, "--tool-call-parser", chat.calls, call_syntaxes(),
                  "How the model writes tool calls:");
  section.flag("--enable-auto-tool-choice", chat.enable_auto_tool_choice,
               "Let the model decide whether to call a tool (tool_choice auto). It is on anyway "
               "where the parser is picked from the chat template.");
  add_parser_flag(section, "--reasoning-parser", chat.reasoning, reasoning_syntaxes(),
                  "How the model marks its reasoning, which is given apart from the content:");
  section
      .object(
          "--default-chat-template-kwargs", chat.default_variables_json,
          R"(Variables for the chat template, such as {"enable_thinking": false}. A request's own win.)")
      ->check(CLI::Validator(check_variables, ""));
  section
      .value("--anthropic-disabled-thinking-effort", chat.disabled_thinking_effort,
             "The reasoning effort of a request to /v1/messages that disables thinking. auto is "
             "low for a model that always reasons, and else none.")
      ->check(CLI::IsMember({"auto", "none", "low"}));
}

}  // namespace troupe
