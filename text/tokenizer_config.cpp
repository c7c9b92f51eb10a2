#include "text/tokenizer_config.hpp"

#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "core/support/json.hpp"
#include "text/tokenizing/settings.hpp"

namespace troupe {
namespace {

namespace json = boost::json;
using namespace tokenizing;

/// A lone template is the one named "default".
std::optional<std::string> find_template(const json::object& config, std::string_view file,
                                         std::string_view wanted) {
  const json::value* value = find_member(config, "chat_template");
  if (value == nullptr) return std::nullopt;
  if (const auto* source = value->if_string())
    return wanted == "default" ? std::optional(std::string(*source)) : std::nullopt;
  if (const auto* by_name = value->if_object()) {
    if (find_member(*by_name, wanted) != nullptr && !text_of(*by_name, wanted))
      fail(file, fmt::format("chat_template.{} must be a string", wanted));
    return text_of(*by_name, wanted);
  }
  if (!value->is_array()) fail(file, "chat_template must be a string, a list or an object");
  std::optional<std::string> chosen;
  for (const json::value& entry : value->get_array()) {
    const json::object* fields = entry.if_object();
    if (fields == nullptr || !text_of(*fields, "name") || !text_of(*fields, "template")) {
      fail(file, R"(each entry of chat_template needs a string "name" and "template")");
    }
    if (text_of(*fields, "name") == wanted) chosen = text_of(*fields, "template");
  }
  return chosen;
}

TokenizerConfig templates_in(const json::object& config, std::string_view file) {
  return {.chat_template = find_template(config, file, "default"),
          .tool_template = find_template(config, file, "tool_use")};
}

TokenizerConfig read_templates(const Settings& settings, const ReadFile& read) {
  if (auto source = read("chat_template.jinja")) return {.chat_template = std::move(source)};
  TokenizerConfig config = templates_in(settings.members, config_file);
  if (config.chat_template || config.tool_template) return config;
  constexpr std::string_view processor_file = "chat_template.json";
  return templates_in(read_object(read, processor_file), processor_file);
}

/// The default is also under the empty name.
std::map<std::string, std::string> read_task_prompts(const ReadFile& read) {
  const json::object file = read_object(read, "config_sentence_transformers.json");
  const json::value* listed = find_member(file, "prompts");
  std::map<std::string, std::string> prompts;
  if (listed == nullptr || !listed->is_object()) return prompts;
  const std::optional<std::string> default_name = text_of(file, "default_prompt_name");
  for (const auto& member : listed->get_object()) {
    const json::string* text = member.value().if_string();
    if (text == nullptr || member.key().empty()) continue;
    prompts.emplace(member.key(), *text);
    if (default_name == std::string_view(member.key())) prompts.emplace("", *text);
  }
  return prompts;
}

}  // namespace

TokenizerConfig read_tokenizer_config(const ReadFile& read) {
  const Settings settings = read_settings(read);
  TokenizerConfig config = read_templates(settings, read);
  if (auto source = read("additional_chat_templates/tool_use.jinja"))
    config.tool_template = std::move(source);
  for (const auto& [name, fields] : settings.special_tokens) {
    if (!name.empty()) config.special_tokens[name] = *text_of(fields, "content");
  }
  config.task_prompts = read_task_prompts(read);
  return config;
}

}  // namespace troupe
