#include "text/tokenizer_config.hpp"

#include <algorithm>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "text/tokenizing/settings_file.hpp"

namespace troupe {
namespace {

namespace json = boost::json;
using namespace tokenizing;
using Tokens = std::map<std::string, std::string>;

json::object parse_file(std::string_view text, std::string_view file) {
  return text.empty() ? json::object() : parse_settings(text, file);
}

/// Null unless `value` is an object whose `key` is a string.
const json::string* string_member(const json::value& value, std::string_view key) {
  const json::value* member = value.is_object() ? value.get_object().if_contains(key) : nullptr;
  return member ? member->if_string() : nullptr;
}

void read_token(std::string_view name, const json::value& value, std::string_view file,
                Tokens& tokens) {
  if (const auto* text = value.is_string() ? value.if_string() : string_member(value, "content")) {
    tokens[std::string(name)] = *text;
  } else if (!value.is_null() && std::ranges::count(named_tokens, name) > 0) {
    // Other names that end alike may be settings, such as add_bos_token.
    fail(file, fmt::format("{} must be a string or an object with a string \"content\"", name));
  }
}

void read_tokens(const json::object& root, std::string_view file, Tokens& tokens) {
  for (const auto& member : root) {
    if (member.key().ends_with("_token")) read_token(member.key(), member.value(), file, tokens);
  }
  const json::value* extras = root.if_contains("extra_special_tokens");
  if (extras == nullptr || !extras->is_object()) return;
  for (const auto& member : extras->get_object()) {
    read_token(member.key(), member.value(), file, tokens);
  }
}

/// A lone template is the one named "default".
std::optional<std::string> read_template(const json::object& config, std::string_view wanted) {
  const json::value* value = config.if_contains("chat_template");
  if (value == nullptr || value->is_null()) return std::nullopt;
  if (const auto* source = value->if_string())
    return wanted == "default" ? std::optional(std::string(*source)) : std::nullopt;
  if (!value->is_array()) fail(config_file, "chat_template must be a string or a list");
  std::optional<std::string> chosen;
  for (const json::value& entry : value->get_array()) {
    const json::string* name = string_member(entry, "name");
    const json::string* source = string_member(entry, "template");
    if (name == nullptr || source == nullptr) {
      fail(config_file, R"(each entry of chat_template needs a string "name" and "template")");
    }
    if (*name == wanted) chosen = *source;
  }
  return chosen;
}

}  // namespace

TokenizerConfig parse_tokenizer_config(std::string_view tokenizer_config_json,
                                       std::string_view special_tokens_map_json) {
  const json::object config = parse_file(tokenizer_config_json, config_file);
  const json::object map = parse_file(special_tokens_map_json, token_map_file);
  TokenizerConfig result{.chat_template = read_template(config, "default"),
                         .tool_template = read_template(config, "tool_use")};
  read_tokens(config, config_file, result.special_tokens);
  // As in transformers, a config that lists its added tokens has superseded the map.
  if (!config.contains("added_tokens_decoder"))
    read_tokens(map, token_map_file, result.special_tokens);
  return result;
}

}  // namespace troupe
