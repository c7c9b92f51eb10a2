#include "text/tokenizing/token_list.hpp"

#include <charconv>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "core/support/json.hpp"
#include "text/tokenizing/scored_pieces.hpp"
#include "text/tokenizing/word_model.hpp"

namespace troupe::tokenizing {
namespace {

namespace json = boost::json;

using TokensById = std::map<std::int64_t, json::object>;

std::string content_of(const json::object& token) {
  return text_of(token, "content").value_or("");
}

TokensById read_decoder_list(const json::value& listed) {
  if (!listed.is_object()) fail(config_file, "added_tokens_decoder must be an object");
  TokensById tokens;
  for (const auto& member : listed.get_object()) {
    const std::string_view key = member.key();
    int id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) {
      fail(config_file, fmt::format("added_tokens_decoder has {} in place of an id", quote(key)));
    }
    std::optional<json::object> fields = token_fields(member.value());
    if (!fields) fail_token(config_file, "added_tokens_decoder");
    tokens[id] = std::move(*fields);
  }
  return tokens;
}

TokensById read_added_tokens_file(const Settings& settings, const ReadFile& read) {
  constexpr std::string_view file = "added_tokens.json";
  std::set<std::string> special;
  for (const SpecialToken& token : settings.special_tokens)
    special.insert(content_of(token.fields));
  TokensById tokens;
  for (const auto& member : read_object(read, file)) {
    const std::string content(member.key());
    if (!member.value().is_int64()) fail(file, fmt::format("{} has no id", quote(content)));
    tokens[member.value().get_int64()] =
        json::object{{"content", content}, {"special", special.contains(content)}};
  }
  return tokens;
}

/// Those of tokenizer.json itself. One that has no id follows the one before it.
TokensById read_own_tokens(const Spec& list) {
  TokensById tokens;
  if (!list.present()) return tokens;
  for (const Spec& token : list.elements()) {
    if (token["content"].string().empty()) continue;
    const std::int64_t next = tokens.empty() ? 0 : tokens.rbegin()->first + 1;
    tokens[token["id"].present() ? token["id"].index() : next] = token.object();
  }
  return tokens;
}

/// A config that lists its added tokens wins over tokenizer.json, and that over added_tokens.json.
TokensById read_listed_tokens(const Settings& settings, const ReadFile& read, TokensById own) {
  const json::value* listed = settings.members.if_contains("added_tokens_decoder");
  if (listed == nullptr) {
    own.merge(read_added_tokens_file(settings, read));
    return own;
  }
  TokensById tokens = read_decoder_list(*listed);
  if (settings.tokenizer_class == TokenizerClass::other) return tokens;
  // A class starts from the bare vocabulary, so its config can rename a token. Were those that the
  // config leaves out dropped, the ones after them would take their ids.
  std::set<std::string> contents;
  for (const auto& [id, token] : tokens) contents.insert(content_of(token));
  std::erase_if(own,
                [&](const auto& token) { return contents.contains(content_of(token.second)); });
  tokens.merge(own);
  return tokens;
}

json::object ids_of_pieces(const Spec& list) {
  json::object ids;
  for (int id = 0; const std::string_view spelling : read_piece_spellings(list))
    ids[spelling] = id++;
  return ids;
}

}  // namespace

TokenList::TokenList(const Settings& settings, const ReadFile& read, const Spec& file) {
  const Spec table = file["model"]["vocab"];
  const bool is_list = word_model_kind(file["model"]) == WordModelKind::unigram;
  const json::object pieces = is_list ? ids_of_pieces(table) : json::object();
  const json::object& vocabulary = is_list ? pieces : table.object();
  next_id_ = is_list ? std::ssize(table.array()) : std::ssize(vocabulary);
  const Spec own_list = file["added_tokens"];
  TokensById listed = read_listed_tokens(settings, read, read_own_tokens(own_list));
  if (settings.tokenizer_class == TokenizerClass::other && own_list.present()) {
    for (const json::value& token : own_list.array()) add(token.get_object(), vocabulary);
  }
  std::set<std::string> named;
  for (const SpecialToken& token : settings.special_tokens) {
    if (!token.name.empty()) named.insert(content_of(token.fields));
  }
  for (auto& [id, token] : listed) {
    if (named.contains(content_of(token))) token["special"] = true;
    add(std::move(token), vocabulary);
  }
  add_special_tokens(settings, vocabulary);
}

std::optional<std::int64_t> TokenList::id_of(const std::string& content) const {
  const auto found = ids_.find(content);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

/// Tokens that the vocabulary lacks count on from its end, whatever id a file gives them.
void TokenList::add(json::object fields, const json::object& vocabulary) {
  const std::string content = content_of(fields);
  if (content.empty()) return;
  if (!ids_.contains(content)) {
    const json::value* known = vocabulary.if_contains(content);
    ids_[content] = known != nullptr && is_index(*known) ? known->get_int64() : next_id_++;
  }
  entries_.push_back(std::move(fields));
}

void TokenList::add_special_tokens(const Settings& settings, const json::object& vocabulary) {
  const std::map<std::string, std::int64_t> listed = ids_;
  for (const SpecialToken& token : settings.special_tokens) {
    const std::string content = content_of(token.fields);
    // A model with no row for the token can only ever have seen it as ordinary text.
    const bool has_row = !settings.vocab_size || next_id_ < *settings.vocab_size;
    if (!has_row && !ids_.contains(content) && !vocabulary.contains(content)) continue;
    if (settings.tokenizer_class == TokenizerClass::qwen2) {  // It clears their other flags.
      add(json::object{{"content", content}, {"special", true}}, vocabulary);
    } else if (!listed.contains(content)) {
      json::object fields = token.fields;
      fields["special"] = true;
      add(std::move(fields), vocabulary);
    }
  }
}

}  // namespace troupe::tokenizing
