#include "text/chat_template.hpp"

#include <vector>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/interpreter.hpp"
#include "text/jinja/json.hpp"
#include "text/jinja/parser.hpp"
#include "text/jinja/strings.hpp"

namespace troupe {
namespace {

using jinja::Entry;
using jinja::Heap;
using jinja::Value;

/// Added to the last message to find where it ends in the prompt. The space shows whether the
/// template trims it. The text is that of transformers, since a template can see it.
constexpr std::string_view continuation_tag = "CONTINUE_FINAL_MESSAGE_TAG ";

[[noreturn]] void refuse(const std::string& message) {
  throw RequestError("messages", message);
}

std::string_view valid_text(Heap& heap, std::string_view text) {
  return is_valid_utf8(text) ? text : heap.store(to_valid_utf8(text));
}

/// A part of a chat that comes as JSON.
struct JsonPart {
  const char* field;  ///< Of the request.
  const char* description;
};

constexpr JsonPart message_fields{"messages", "a message's fields"};
constexpr JsonPart given_variables{
    "chat_template_kwargs", "the template variables (chat_template_kwargs, tools and documents)"};

std::span<const Entry> read_fields(Heap& heap, std::string_view json, const JsonPart& part) {
  if (json.empty()) return {};
  std::string fault = "must be a JSON object";
  try {
    const Value fields = jinja::read_json(heap, json);
    if (const auto* dict = fields.get<jinja::Dict>()) return dict->entries();
  } catch (const JsonError& error) {
    fault = fmt::format("are not valid JSON: {}", error.what());
  } catch (const jinja::TemplateError& error) {
    fault = fmt::format("are too large: {}", error.what());
  }
  throw RequestError(part.field, fmt::format("{} {}", part.description, fault));
}

bool has_name(const Entry& entry, std::string_view name) {
  return entry.key.get<jinja::String>()->text == name;
}

/// Templates read reasoning under two names, and clients send it under three. `thinking` goes
/// first, as in transformers, for a template that prints a whole message.
void alias_reasoning(Heap& heap, std::vector<Entry>& fields) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const Entry* field = find_entry(heap, fields, name);
    if (field == nullptr) continue;
    const Value reasoning = field->value;
    const Entry* thinking = find_entry(heap, fields, "thinking");
    const Entry first{"thinking", thinking ? thinking->value : reasoning};
    std::erase_if(fields, [](const Entry& entry) { return has_name(entry, "thinking"); });
    fields.insert(fields.begin(), first);
    set_entry(heap, fields, "reasoning_content", reasoning);
    return;
  }
}

/// Null fields are left out, absent content too: templates test for a key and print none as "None".
Value message_value(Heap& heap, const ChatMessage& message, std::string_view content_suffix) {
  std::vector<Entry> fields = {{"role", valid_text(heap, message.role)}};
  if (message.content) {
    const std::string_view content = valid_text(heap, *message.content);
    fields.push_back({"content", heap.concatenate(content, content_suffix)});
  }
  for (const Entry& field : read_fields(heap, message.other_fields_json, message_fields)) {
    const bool repeated =
        has_name(field, "role") || (message.content && has_name(field, "content"));
    if (!repeated && !field.value.is<jinja::None>()) fields.push_back(field);
  }
  if (!message.other_fields_json.empty()) alias_reasoning(heap, fields);
  return make_dict(heap, fields);
}

Value messages_value(Heap& heap, const Chat& chat) {
  jinja::SequenceBuilder messages(heap);
  for (const ChatMessage& message : chat.messages) {
    const bool continued = chat.continue_final_message && &message == &chat.messages.back();
    messages.add(message_value(heap, message, continued ? continuation_tag : ""));
  }
  return messages.finish();
}

/// The first entry of a name wins, so the order is that of precedence.
std::vector<Entry> template_variables(Heap& heap, const Chat& chat,
                                      const std::map<std::string, std::string>& special_tokens) {
  std::vector<Entry> variables = {{"messages", messages_value(heap, chat)},
                                  {"add_generation_prompt", chat.add_generation_prompt}};
  for (const Entry& variable : read_fields(heap, chat.variables_json, given_variables)) {
    if (has_name(variable, "messages"))
      throw RequestError(given_variables.field, "chat_template_kwargs cannot replace \"messages\"");
    variables.push_back(variable);
  }
  variables.push_back({"tools", jinja::None{}});
  variables.push_back({"documents", jinja::None{}});
  for (const auto& [name, token] : special_tokens) {
    variables.push_back({std::string_view(name), valid_text(heap, token)});
  }
  return variables;
}

void check_chat(const Chat& chat) {
  if (chat.messages.empty()) refuse("messages must hold at least one message");
  if (!chat.continue_final_message) return;
  if (chat.add_generation_prompt) {
    refuse("continue_final_message needs add_generation_prompt to be false");
  }
  if (!chat.messages.back().content) {
    refuse("continue_final_message is set, but the last message has no content");
  }
}

void cut_at_continuation(Heap& heap, std::string& prompt, std::string_view last_content) {
  using jinja::Side;
  const std::size_t end = prompt.rfind(strip_space(continuation_tag, Side::right));
  const std::string_view content = strip_space(valid_text(heap, last_content), Side::both);
  if (end == std::string::npos || search(heap, prompt, content, Side::left) == std::string::npos) {
    refuse("continue_final_message is set, but the chat template drops text of the last message");
  }
  const bool trimmed = !std::string_view(prompt).substr(end).starts_with(continuation_tag);
  prompt.resize(end);
  if (trimmed) prompt.resize(strip_space(prompt, Side::right).size());
}

jinja::syntax::Body parse_template(std::string_view source, std::string_view name,
                                   int max_nesting) {
  if (source.find_first_not_of(" \t\r\n") == std::string_view::npos) {
    throw SetupError(fmt::format("cannot use the {} template: it is empty", name));
  }
  try {
    return jinja::parse(source, max_nesting);
  } catch (const jinja::TemplateError& error) {
    throw SetupError(fmt::format("cannot use the {} template: {}", name, error.what()));
  }
}

}  // namespace

struct ChatTemplate::Impl {
  jinja::syntax::Body body;
  std::map<std::string, std::string> special_tokens;
  int max_nesting = 0;
  std::optional<jinja::syntax::Body> tool_body;
  std::string tool_fault;  ///< Why the template for tools cannot be used, if there is one.

  const jinja::syntax::Body& body_for(bool has_tools) const {
    if (has_tools && !tool_fault.empty()) throw RequestError("tools", tool_fault);
    return has_tools && tool_body ? *tool_body : body;
  }
};

ChatTemplate::ChatTemplate(std::string_view source,
                           const std::map<std::string, std::string>& special_tokens,
                           const std::optional<std::string>& tool_source, int max_nesting) {
  Impl impl{parse_template(source, "chat", max_nesting), special_tokens, max_nesting};
  try {
    if (tool_source) impl.tool_body = parse_template(*tool_source, "tool_use", max_nesting);
  } catch (const SetupError& error) {
    impl.tool_fault = error.what();
  }
  impl_ = std::make_unique<Impl>(std::move(impl));
}

ChatTemplate::ChatTemplate(ChatTemplate&&) noexcept = default;
ChatTemplate& ChatTemplate::operator=(ChatTemplate&&) noexcept = default;
ChatTemplate::~ChatTemplate() = default;

std::string ChatTemplate::render(const Chat& chat) const {
  check_chat(chat);
  try {
    Heap heap(jinja::Limits{.nesting = impl_->max_nesting});
    const std::vector<Entry> variables = template_variables(heap, chat, impl_->special_tokens);
    const bool has_tools = !find_entry(heap, variables, "tools")->value.is<jinja::None>();
    std::string prompt = jinja::render(heap, impl_->body_for(has_tools), variables);
    if (chat.continue_final_message) {
      cut_at_continuation(heap, prompt, *chat.messages.back().content);
    }
    return prompt;
  } catch (const jinja::Refusal& refusal) {
    refuse(refusal.what());
  } catch (const jinja::TemplateError& error) {
    refuse(fmt::format("the chat template failed: {}", error.what()));
  }
}

}  // namespace troupe
