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

TokenizerClass find_class(const json::object& config, const ReadFile& read) {
  const std::string name = text_of(config, "tokenizer_class").value_or("");
  if (name == "GPT2Tokenizer" || name == "GPT2TokenizerFast") return TokenizerClass::gpt2;
  if (name == "Qwen2Tokenizer" || name == "Qwen2TokenizerFast") return TokenizerClass::qwen2;
  if (!name.empty()) return TokenizerClass::other;
  const auto type = text_of(read_object(read, "config.json"), "model_type");
  if (type == "gpt2" || type == "opt") return TokenizerClass::gpt2;
  return type == "qwen2" || type == "qwen3" ? TokenizerClass::qwen2 : TokenizerClass::other;
}

void add_default_tokens(Settings& settings) {
  if (settings.tokenizer_class == TokenizerClass::other) return;
  const char* third = settings.tokenizer_class == TokenizerClass::gpt2 ? "bos_token" : "pad_token";
  for (const char* name : {"unk_token", "eos_token", third})
    settings.members.emplace(name, "<|endoftext|>");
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
  for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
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

Settings read_settings(const ReadFile& read) {
  Settings settings{.members = read_object(read, config_file)};
  settings.tokenizer_class = find_class(settings.members, read);
  // A config that lists its added tokens has superseded the map.
  const json::object map = settings.members.contains("added_tokens_decoder")
                               ? json::object()
                               : read_object(read, token_map_file);
  for (const auto& member : map) settings.members[member.key()] = member.value();
  add_default_tokens(settings);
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
  if (token.is_object() && text_of(token.get_object(), "content")) return token.get_object();
  return std::nullopt;
}

void fail(std::string_view file, std::string_view fault) {
  throw SetupError(fmt::format("{}: {}", file, fault));
}

void fail_token(std::string_view file, std::string_view key) {
  fail(file,
       fmt::format("a token in {} must be a string or an object with a string \"content\"", key));
}

}  // namespace troupe::tokenizing
