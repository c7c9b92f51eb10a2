#include "text/tokenizer_config.hpp"

#include <string_view>
#include <utility>

#include "core/support/json.hpp"
#include "text/tokenizing/settings.hpp"

namespace troupe {
namespace {

namespace json = boost::json;
using namespace tokenizing;

/// A lone template is the one named "default".
std::optional<std::string> find_template(const json::object& config, std::string_view wanted) {
  const json::value* value = find_member(config, "chat_template");
  if (value == nullptr) return std::nullopt;
  if (const auto* source = value->if_string())
    return wanted == "default" ? std::optional(std::string(*source)) : std::nullopt;
  if (!value->is_array()) fail(config_file, "chat_template must be a string or a list");
  std::optional<std::string> chosen;
  for (const json::value& entry : value->get_array()) {
    const json::object* fields = entry.if_object();
    if (fields == nullptr || !text_of(*fields, "name") || !text_of(*fields, "template")) {
      fail(config_file, R"(each entry of chat_template needs a string "name" and "template")");
    }
    if (text_of(*fields, "name") == wanted) chosen = text_of(*fields, "template");
  }
  return chosen;
}

}  // namespace

TokenizerConfig read_tokenizer_config(const ReadFile& read) {
  const Settings settings = read_settings(read);
  TokenizerConfig config{.chat_template = find_template(settings.members, "default"),
                         .tool_template = find_template(settings.members, "tool_use")};
  if (auto source = read("chat_template.jinja")) config.chat_template = std::move(source);
  if (auto source = read("additional_chat_templates/tool_use.jinja"))
    config.tool_template = std::move(source);
  for (const auto& [name, fields] : settings.special_tokens) {
    if (!name.empty()) config.special_tokens[name] = *text_of(fields, "content");
  }
  return config;
}

}  // namespace troupe
