#include "text/tokenizing/settings.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/json_file.hpp"

namespace troupe::tokenizing {
namespace {

namespace json = boost::json;

constexpr std::string_view token_map_file = "special_tokens_map.json";

constexpr auto named_tokens = std::to_array<std::string_view>(
    {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"});

constexpr const char* extra_key = "extra_special_tokens";
constexpr const char* older_extra_key = "additional_special_tokens";

std::optional<std::int64_t> read_vocab_size(const json::object& model) {
  const json::value* text = find_member(model, "text_config");
  const json::object& holder = text != nullptr && text->is_object() ? text->get_object() : model;
  const json::value* size = find_member(holder, "vocab_size");
  return size != nullptr && size->is_int64() ? std::optional(size->get_int64()) : std::nullopt;
}

/// The map wins, except that it only adds to the extra tokens, and its older list of them counts
/// only where the config has none.
void merge_token_map(const json::object& map, json::object& config) {
  const json::value* extra = find_member(config, extra_key);
  const bool has_list =
      (extra != nullptr && extra->is_array()) || find_member(config, older_extra_key) != nullptr;
  for (const auto& member : map) {
    if (member.key() == older_extra_key && has_list) continue;
    const json::value& given = member.value();
    json::value& value = config[member.key()];
    if (member.key() == extra_key && value.is_array() && given.is_array()) {
      for (const json::value& token : given.get_array()) value.get_array().push_back(token);
    } else {
      value = given;
    }
  }
}

/// `map` holds those of the `members` that came from special_tokens_map.json.
std::vector<SpecialToken> list_special_tokens(const json::object& members,
                                              const json::object& map) {
  std::vector<SpecialToken> tokens;
  const auto add = [&](std::string_view key, std::string_view name, const json::value& token) {
    if (token.is_null()) return;
    std::optional<json::object> fields = token_fields(token);
    if (!fields) fail_token(map.contains(key) ? token_map_file : config_file, key);
    tokens.push_back({std::string(name), std::move(*fields)});
  };
  for (const std::string_view name : named_tokens) {
    if (const json::value* token = members.if_contains(name)) add(name, name, *token);
  }
  for (const auto& member : members) {
    const std::string_view name = member.key();
    // A model may have tokens of its own, but a name like add_bos_token is that of a flag.
    const bool is_own = name.ends_with("_token") && std::ranges::count(named_tokens, name) == 0;
    if (is_own && token_fields(member.value())) add(name, name, member.value());
  }
  for (const char* key : {extra_key, older_extra_key}) {
    const json::value* more = find_member(members, key);
    if (more != nullptr && more->is_array()) {
      for (const json::value& token : more->get_array()) add(key, "", token);
    } else if (more != nullptr && more->is_object()) {
      for (const auto& member : more->get_object()) add(key, member.key(), member.value());
    }
  }
  return tokens;
}

}  // namespace

bool Settings::flag(std::string_view key, bool if_absent) const {
  const json::value* value = find_member(members, key);
  if (value == nullptr) return if_absent;
  if (!value->is_bool()) fail(config_file, fmt::format("{} must be true or false", key));
  return value->get_bool();
}

Settings read_settings(const ReadFile& read) {
  Settings settings{.members = read_object(read, config_file)};
  const json::object model = read_object(read, "config.json");
  settings.tokenizer_class = find_class(settings.members, model, read);
  settings.vocab_size = read_vocab_size(model);
  // A config that lists its added tokens has superseded the map.
  const json::object map = settings.members.contains("added_tokens_decoder")
                               ? json::object()
                               : read_object(read, token_map_file);
  merge_token_map(map, settings.members);
  add_default_tokens(settings.tokenizer_class, settings.members);
  settings.special_tokens = list_special_tokens(settings.members, map);
  return settings;
}

json::object read_object(const ReadFile& read, std::string_view file) {
  return parse_json_file(read(file).value_or("{}"), file);
}

std::optional<std::string> text_of(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  if (value == nullptr || !value->is_string()) return std::nullopt;
  return std::string(value->get_string());
}

std::optional<json::object> token_fields(const json::value& token) {
  if (token.is_string()) return json::object{{"content", token}};
  if (!token.is_object() || !text_of(token.get_object(), "content")) return std::nullopt;
  for (const char* key : {"single_word", "lstrip", "rstrip", "normalized", "special"}) {
    const json::value* flag = find_member(token.get_object(), key);
    if (flag != nullptr && !flag->is_bool()) return std::nullopt;
  }
  return token.get_object();
}

void fail(std::string_view file, std::string_view fault) {
  throw SetupError(fmt::format("{}: {}", file, fault));
}

void fail_token(std::string_view file, std::string_view key) {
  fail(file, fmt::format("a token in {} must be a string, or an object with a string \"content\" "
                         "and flags that are true or false",
                         key));
}

}  // namespace troupe::tokenizing
