#include "api/chat/chat_parsing.hpp"

#include <algorithm>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "api/chat/tool_parsing.hpp"
#include "api/chat/tool_schema.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

enum class ToolChoice : std::uint8_t { none, automatic, required, named };

ToolChoice parse_tool_choice(const Field& choice, bool has_tools) {
  if (!choice || choice.json() == "auto")
    return has_tools ? ToolChoice::automatic : ToolChoice::none;
  if (choice.json() == "none") return ToolChoice::none;
  if (choice.json() != "required" && !choice.json().is_object())
    choice.expect(R"("none", "auto", "required" or an object that names a function)");
  if (!has_tools) choice.fail("asks for a call, but there are no tools");
  return choice.json().is_object() ? ToolChoice::named : ToolChoice::required;
}

json::array named_tool(const Field& choice, const json::array& tools) {
  if (choice["type"].string().value_or("function") != "function")
    choice["type"].expect("\"function\"");
  const Field name = choice["function"]["name"].required();
  const auto* found = std::ranges::find_if(tools, [&](const json::value& tool) {
    return tool.at("function").at("name") == name.json();
  });
  if (found == tools.end()) name.expect("the name of one of the tools");
  json::array named;
  named.push_back(*found);
  return named;
}

void parse_calls(const Field& body, const ChatOptions& options, Request& request,
                 MessageFormat& format) {
  const Field field = body["tool_choice"];
  const ToolChoice choice = parse_tool_choice(field, body["tools"].is_on());
  const CallSyntax& own =
      options.tool_format == ToolFormat::llama3_json ? llama3_syntax : hermes_syntax;
  format.parallel_calls = body["parallel_tool_calls"].boolean().value_or(true);
  format.is_named_call = choice == ToolChoice::named;
  if (choice == ToolChoice::none) return;
  if (choice == ToolChoice::automatic) {
    if (!options.enable_auto_tool_choice) {
      field.fail(
          "\"auto\", the default where there are tools, needs a server started with "
          "--enable-auto-tool-choice and --tool-call-parser");
    }
    format.calls = own;
    if (!own.may_trail) return;
    for (const Field& tool : body["tools"].elements())
      format.tool_names.insert(*tool["function"]["name"].required().string());
    return;
  }
  // A response_format describes content, of which there will be none.
  if (const auto& other = request.structured_output;
      other && !other->field.starts_with("response_format")) {
    field.fail(fmt::format("cannot demand a call while {} constrains the text", other->field));
  }
  json::array tools = parse_tools(body["tools"]);
  if (format.is_named_call) tools = named_tool(field, tools);
  const bool is_list = format.parallel_calls && !format.is_named_call;
  request.structured_output = {.source = schema_of_calls(tools, own.arguments_key, is_list),
                               .field = "tools"};
  format.calls = forced_syntax;
}

ReasoningStart reasoning_start(const Chat& chat, ReasoningFormat format, bool is_constrained) {
  if (format == ReasoningFormat::none) return ReasoningStart::content;
  const std::string& last = chat.messages.back().content.value();
  if (chat.continue_final_message && !last.empty()) {
    const std::size_t opener = last.rfind(reasoning_opener);
    const bool is_open = opener != last.npos && last.find(reasoning_closer, opener) == last.npos;
    return is_open ? ReasoningStart::continued : ReasoningStart::content;
  }
  // Under a constraint, content cannot begin before the closer.
  return format == ReasoningFormat::qwen3 && !is_constrained ? ReasoningStart::if_opened
                                                             : ReasoningStart::reasoning;
}

}  // namespace

MessageFormat parse_message_format(const Field& body, const ChatOptions& options,
                                   Request& request) {
  const Chat& chat = std::get<Chat>(request.prompts.front().content);
  MessageFormat format{.include_reasoning = body["include_reasoning"].boolean().value_or(true)};
  parse_calls(body, options, request, format);
  std::optional<StructuredOutput>& constraint = request.structured_output;
  format.reasoning = reasoning_start(chat, options.reasoning_format, constraint.has_value());
  if (constraint && format.reasoning != ReasoningStart::content)
    constraint->after = reasoning_closer;
  if (body["echo"].boolean().value_or(false) && chat.messages.back().role == "assistant")
    format.echo = chat.messages.back().content.value();
  return format;
}

}  // namespace troupe
