#include "text/chat_template.hpp"

#include <algorithm>
#include <vector>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/chat_fitting.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/json.hpp"
#include "text/jinja/parser.hpp"

namespace troupe {
namespace {

using jinja::Entry;
using jinja::Heap;
using jinja::Value;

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

/// Templates read reasoning under two names, and clients send it under three, of which some may be
/// empty. `thinking` goes first, as in transformers, for a template that prints a whole message.
void alias_reasoning(Heap& heap, std::vector<Entry>& fields) {
  std::optional<Value> reasoning;
  for (const char* name : {"reasoning", "reasoning_content", "thinking"}) {
    const Entry* field = find_entry(heap, fields, name);
    if (field != nullptr && !(reasoning && reasoning->truthy())) reasoning = field->value;
  }
  if (!reasoning) return;
  const Entry* thinking = find_entry(heap, fields, "thinking");
  const Entry first{"thinking",
                    thinking && thinking->value.truthy() ? thinking->value : *reasoning};
  std::erase_if(fields, [](const Entry& entry) { return has_name(entry, "thinking"); });
  fields.insert(fields.begin(), first);
  set_entry(heap, fields, "reasoning_content", *reasoning);
}

/// Null fields are left out, absent content too: templates test for a key and print none as "None".
Turn read_turn(Heap& heap, const ChatMessage& message) {
  Turn turn{.role = valid_text(heap, message.role)};
  if (message.content) turn.text = valid_text(heap, *message.content);
  std::vector<Entry> fields;
  for (const Entry& field : read_fields(heap, message.other_fields_json, message_fields)) {
    const bool repeated =
        has_name(field, "role") || (message.content && has_name(field, "content"));
    if (!repeated && !field.value.is<jinja::None>()) fields.push_back(field);
  }
  alias_reasoning(heap, fields);
  turn.fields = heap.copy<Entry>(fields);
  if (!message.parts) return turn;
  const auto parts = heap.make_array<std::string_view>(message.parts->size());
  std::ranges::transform(*message.parts, parts.begin(),
                         [&](const std::string& part) { return valid_text(heap, part); });
  turn.parts = parts;
  return turn;
}

std::vector<Turn> read_turns(Heap& heap, const Chat& chat) {
  heap.charge_growth(chat.messages.size() * sizeof(Turn));  // A trial makes a copy.
  std::vector<Turn> turns;
  turns.reserve(chat.messages.size());
  for (const ChatMessage& message : chat.messages) {
    turns.push_back(read_turn(heap, message));
    turns.back().index = turns.size() - 1;
  }
  return turns;
}

/// The first entry of a name wins, so the order is that of precedence. `messages` is yet to be set.
std::vector<Entry> template_variables(Heap& heap, const Chat& chat,
                                      const std::map<std::string, std::string>& special_tokens) {
  std::vector<Entry> variables = {{"messages", jinja::None{}},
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
  if (chat.messages.empty()) refuse_chat("messages must hold at least one message");
  if (!chat.continue_final_message) return;
  if (chat.add_generation_prompt) {
    refuse_chat("continue_final_message needs add_generation_prompt to be false");
  }
  if (!chat.messages.back().content) {
    refuse_chat("continue_final_message is set, but the last message has no content");
  }
}

/// True if of two questions it writes only one. One that reads the messages and writes neither is
/// at fault instead.
bool writes_one_question(const ChatProgram& program,
                         const std::map<std::string, std::string>& tokens, int max_nesting) {
  Heap heap(jinja::Limits{.nesting = max_nesting});
  const Chat chat{{{"user", "a"}, {"assistant", "b"}, {"user", "c"}}};
  const std::vector<Turn> turns = read_turns(heap, chat);
  try {
    ChatRenderer renderer(heap, program, template_variables(heap, chat, tokens));
    return std::ranges::count(renderer.try_forms(turns).lost, std::string_view("user"),
                              &Turn::role) == 1;
  } catch (const jinja::TemplateError&) {
    return false;
  }
}

ChatProgram parse_template(std::string_view source, std::string_view name,
                           const std::map<std::string, std::string>& special_tokens,
                           int max_nesting) {
  if (source.find_first_not_of(" \t\r\n") == std::string_view::npos) {
    throw SetupError(fmt::format("cannot use the {} template: it is empty", name));
  }
  const auto has = [&](std::string_view text) { return source.find(text) != source.npos; };
  ChatProgram program{.names_developer = has("'developer'") || has("\"developer\"")};
  try {
    program.body = jinja::parse(source, max_nesting);
  } catch (const jinja::TemplateError& error) {
    throw SetupError(fmt::format("cannot use the {} template: {}", name, error.what()));
  }
  program.picks_messages =
      !has("messages") || writes_one_question(program, special_tokens, max_nesting);
  return program;
}

}  // namespace

struct ChatTemplate::Impl {
  ChatProgram plain;
  std::map<std::string, std::string> special_tokens;
  int max_nesting = 0;
  std::optional<ChatProgram> for_tools;
  std::string tool_fault;  ///< Why the template for tools cannot be used, if there is one.

  const ChatProgram& program_for(bool has_tools) const {
    if (has_tools && !tool_fault.empty()) throw RequestError("tools", tool_fault);
    return has_tools && for_tools ? *for_tools : plain;
  }

  /// Reads the chat for `write`, and turns a template's failures into the request's.
  template <class Write>
  std::string with_chat(const Chat& chat, Write write) const try {
    check_chat(chat);
    Heap heap(jinja::Limits{.nesting = max_nesting});
    std::vector<Turn> turns = read_turns(heap, chat);
    std::vector<Entry> variables = template_variables(heap, chat, special_tokens);
    const bool has_tools = !find_entry(heap, variables, "tools")->value.is<jinja::None>();
    ChatRenderer renderer(heap, program_for(has_tools), std::move(variables));
    return write(heap, renderer, std::move(turns));
  } catch (const jinja::Refusal& refusal) {
    refuse_chat(refusal.what());
  } catch (const jinja::TemplateError& error) {
    refuse_chat(fmt::format("the chat template failed: {}", error.what()));
  }
};

ChatTemplate::ChatTemplate(std::string_view source,
                           const std::map<std::string, std::string>& special_tokens,
                           const std::optional<std::string>& tool_source, int max_nesting) {
  Impl impl{parse_template(source, "chat", special_tokens, max_nesting), special_tokens,
            max_nesting};
  try {
    if (tool_source)
      impl.for_tools = parse_template(*tool_source, "tool_use", special_tokens, max_nesting);
  } catch (const SetupError& error) {
    impl.tool_fault = error.what();
  }
  impl_ = std::make_unique<Impl>(std::move(impl));
}

ChatTemplate::ChatTemplate(ChatTemplate&&) noexcept = default;
ChatTemplate& ChatTemplate::operator=(ChatTemplate&&) noexcept = default;
ChatTemplate::~ChatTemplate() = default;

std::string ChatTemplate::render(const Chat& chat) const {
  return impl_->with_chat(chat, [&](Heap&, ChatRenderer& renderer, const std::vector<Turn>& turns) {
    return renderer.render(turns, chat.continue_final_message);
  });
}

std::string ChatTemplate::render_fitted(const Chat& chat) const {
  return impl_->with_chat(chat, [&](Heap& heap, ChatRenderer& renderer, std::vector<Turn> turns) {
    return fit_and_render(heap, renderer, std::move(turns), chat.continue_final_message);
  });
}

bool ChatTemplate::picks_messages() const {
  return impl_->plain.picks_messages;
}

}  // namespace troupe
