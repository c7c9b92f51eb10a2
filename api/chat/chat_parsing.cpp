#include "api/chat/chat_parsing.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

json::array functions_of(json::array tools) {
  json::array functions;
  for (json::value& tool : tools) {
    json::object& function = tool.at("function").as_object();
    function.erase("description");
    functions.push_back(std::move(function));
  }
  return functions;
}

json::array named_function(const ToolUse& use, const json::array& functions) {
  const auto* found = std::ranges::find_if(functions, [&](const json::value& function) {
    return function.at("name").as_string() == use.name;
  });
  if (found == functions.end()) use.name_field->expect("the name of one of the tools");
  json::array named;
  named.push_back(*found);
  return named;
}

void offer(const json::array& functions, ReplyFormat& format) {
  const bool needs_types = format.calls->arguments.kind != ArgumentSyntax::Kind::json;
  for (const json::value& function : functions) {
    format.tools.emplace(
        function.at("name").as_string(),
        needs_types ? ParameterTypes(function.at("parameters")) : ParameterTypes());
  }
}

/// As in vLLM, a strict tool constrains the calls. So does a limit of one call, unless that would
/// let calls past a constraint on the text.
void constrain_free_calls(const json::array& functions, bool parallel_calls,
                          std::optional<StructuredOutput>& constraint) {
  const bool has_strict = std::ranges::any_of(functions, [](const json::value& function) {
    const json::value* strict = find_member(function.as_object(), "strict");
    return strict != nullptr && *strict == true;
  });
  if (!has_strict && (parallel_calls || constraint)) return;
  if (!constraint) constraint = {.kind = StructuredOutput::Kind::any_text, .field = "tools"};
  constraint->tools = to_json_text(functions);
}

void force_calls(const Field& choice, const json::array& functions,
                 std::optional<StructuredOutput>& constraint) {
  // A reply's format describes content, of which there will be none. vLLM's own fields hold for all
  // of the text.
  if (constraint && (constraint->field.starts_with("structured_outputs") ||
                     constraint->field.starts_with("guided_")))
    choice.fail(
        fmt::format("cannot demand a call while {} constrains the text", constraint->field));
  constraint = {
      .kind = StructuredOutput::Kind::no_text, .field = "tools", .tools = to_json_text(functions)};
}

void parse_calls(const Field& field, ToolUse use, const ChatOptions& options, ReplyFormat& format,
                 std::optional<StructuredOutput>& constraint) {
  if (use.tools.empty()) field.fail("asks for a call, but there are no tools");
  const ToolChoice choice = use.choice;
  json::array functions = functions_of(std::move(use.tools));
  format.calls = options.calls;
  if (choice == ToolChoice::automatic) {
    if (!options.enable_auto_tool_choice || options.calls == nullptr) {
      field.fail(
          "\"auto\", the default where there are tools, needs a server started with "
          "--enable-auto-tool-choice and --tool-call-parser");
    }
    constrain_free_calls(functions, format.parallel_calls, constraint);
  } else {
    if (choice == ToolChoice::named) {
      functions = named_function(use, functions);
      format.parallel_calls = false;
    }
    if (format.calls == nullptr) format.calls = &plain_call_syntax(format.parallel_calls);
    force_calls(field, functions, constraint);
  }
  offer(functions, format);
}

bool fixes_content(const std::optional<StructuredOutput>& constraint) {
  return constraint && constraint->kind != StructuredOutput::Kind::any_text &&
         constraint->kind != StructuredOutput::Kind::no_text;
}

}  // namespace

ToolChoice parse_tool_choice(const Field& choice) {
  if (!choice || choice.json() == "auto") return ToolChoice::automatic;
  if (choice.json() == "none") return ToolChoice::none;
  if (choice.json() == "required") return ToolChoice::required;
  if (!choice.json().is_object())
    choice.expect(R"("none", "auto", "required" or an object that names a function)");
  return ToolChoice::named;
}

void ToolUse::name_tool(const Field& field) {
  name = *field.required().string();
  name_field = field;
}

MessageFormat parse_message_format(const Field& body, ToolUse use, const ChatOptions& options,
                                   Request& request) {
  const Chat& chat = std::get<Chat>(request.prompts.front().content);
  const std::string& last = chat.messages.back().content.value();
  const ToolChoice choice =
      use.tools.empty() && use.choice == ToolChoice::automatic ? ToolChoice::none : use.choice;
  ReplyFormat format{.parallel_calls = use.parallel_calls,
                     .reasoning = options.reasoning,
                     .unopened = options.unopened};
  if (choice != ToolChoice::none)
    parse_calls(body["tool_choice"], std::move(use), options, format, request.structured_output);
  format.has_fixed_content = fixes_content(request.structured_output);
  if (format.reasoning != nullptr && chat.continue_final_message && !last.empty())
    format.continues_reasoning = leaves_open(*format.reasoning, last);
  if (format.calls != nullptr || format.reasoning != nullptr)
    request.reply_format = std::make_shared<const ReplyFormat>(std::move(format));

  const bool is_forced = choice == ToolChoice::required || choice == ToolChoice::named;
  return {.reply = request.reply_format,
          .is_named_call = choice == ToolChoice::named,
          .always_has_content = is_forced && options.calls != nullptr,
          .deltas_have_content = choice == ToolChoice::none && options.is_reasoning_picked,
          .include_reasoning = body["include_reasoning"].boolean().value_or(true)};
}

}  // namespace troupe
