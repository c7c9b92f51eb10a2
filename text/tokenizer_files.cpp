#include "text/tokenizer_files.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/tokenizing/settings.hpp"

namespace troupe {
namespace {

namespace json = boost::json;
using namespace tokenizing;

constexpr std::string_view qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

json::array parse_merges(std::string_view text) {
  if (const std::size_t valid = valid_utf8_prefix(text); valid != text.size()) {
    fail("merges.txt", fmt::format("the file is not valid UTF-8 at byte {}", valid));
  }
  json::array merges;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty() || line.starts_with("#version")) continue;
    if (std::ranges::count(line, ' ') != 1) {
      fail("merges.txt", fmt::format("line {} is {}, but it must be two tokens and a space between",
                                     number, quote(line)));
    }
    merges.emplace_back(line);
  }
  // Text would still be encoded, but byte by byte, which no model was trained on.
  if (merges.empty()) fail("merges.txt", "the file has no merges; download it again");
  return merges;
}

/// Writes the tokenizer.json that stands for the older files.
class Assembler {
 public:
  explicit Assembler(const ReadFile& read) : read_(read), settings_(read_settings(read)) {
    if (settings_.tokenizer_class == TokenizerClass::other) refuse_class();
    const json::value* listed = settings_.members.if_contains("added_tokens_decoder");
    if (listed != nullptr && !listed->is_object())
      fail(config_file, "added_tokens_decoder must be an object");
    added_ = listed != nullptr ? in_order(listed->get_object()) : read_added_tokens_file();
    add_specials();
  }

  json::object assemble(std::string_view merges) const {
    json::object file{{"added_tokens", added_}};
    file["model"] =
        json::object{{"vocab", read_object(read_, "vocab.json")}, {"merges", parse_merges(merges)}};
    file["decoder"] = json::object{{"type", "ByteLevel"}};
    json::object bytes{{"type", "ByteLevel"},
                       {"add_prefix_space", flag("add_prefix_space")},
                       {"use_regex", settings_.tokenizer_class == TokenizerClass::gpt2}};
    json::array steps;
    if (settings_.tokenizer_class == TokenizerClass::qwen2) {
      file["normalizer"] = json::object{{"type", "NFC"}};
      steps.push_back(json::object{{"type", "Split"},
                                   {"behavior", "Isolated"},
                                   {"pattern", json::object{{"Regex", qwen2_words}}}});
    }
    steps.push_back(std::move(bytes));
    file["pre_tokenizer"] = json::object{{"type", "Sequence"}, {"pretokenizers", std::move(steps)}};
    file["post_processor"] = frame(file["model"].at("vocab").get_object());
    return file;
  }

 private:
  [[noreturn]] void refuse_class() const {
    const std::string name = text_of(settings_.members, "tokenizer_class").value_or("");
    fail(config_file, fmt::format("tokenizer_class is {}, but without a tokenizer.json it must be "
                                  "GPT2Tokenizer or Qwen2Tokenizer",
                                  name.empty() ? "missing" : quote(name)));
  }

  bool flag(std::string_view key) const {
    const json::value* value = find_member(settings_.members, key);
    if (value == nullptr) return false;
    if (!value->is_bool()) fail(config_file, fmt::format("{} must be true or false", key));
    return value->get_bool();
  }

  static json::array in_order(const json::object& by_id) {
    std::map<int, json::object> sorted;
    for (const auto& member : by_id) {
      const std::string_view key = member.key();
      int id = 0;
      const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
      if (error != std::errc() || end != key.data() + key.size()) {
        fail(config_file, fmt::format("added_tokens_decoder has {} in place of an id", quote(key)));
      }
      std::optional<json::object> fields = token_fields(member.value());
      if (!fields) fail_token(config_file, "added_tokens_decoder");
      sorted[id] = std::move(*fields);
    }
    json::array tokens;
    for (auto& [id, token] : sorted) tokens.push_back(std::move(token));
    return tokens;
  }

  json::array read_added_tokens_file() const {
    constexpr std::string_view file = "added_tokens.json";
    std::set<std::string> special;
    for (const SpecialToken& token : settings_.special_tokens)
      special.insert(*text_of(token.fields, "content"));
    json::object by_id;
    for (const auto& member : read_object(read_, file)) {
      const std::string content(member.key());
      if (!member.value().is_int64()) fail(file, fmt::format("{} has no id", quote(content)));
      by_id[std::to_string(member.value().get_int64())] =
          json::object{{"content", content}, {"special", special.contains(content)}};
    }
    return in_order(by_id);
  }

  json::array::const_iterator find_added(const json::value& content) const {
    return std::ranges::find_if(
        added_, [&](const json::value& token) { return token.at("content") == content; });
  }

  void add_specials() {
    for (const SpecialToken& token : settings_.special_tokens) {
      const auto found = find_added(token.fields.at("content"));
      json::value& added = found == added_.end() ? added_.emplace_back(token.fields)
                                                 : added_[found - added_.begin()];
      added.get_object()["special"] = true;
    }
  }

  /// Added tokens that the vocabulary lacks count on from its end.
  std::int64_t id_of(const json::value& content, const json::object& vocabulary) const {
    const auto find = [&](const json::value& text) {
      return vocabulary.if_contains(text.get_string());
    };
    if (const json::value* id = find(content)) return id->is_int64() ? id->get_int64() : -1;
    return std::ssize(vocabulary) +
           std::count_if(added_.begin(), find_added(content),
                         [&](const json::value& token) { return !find(token.at("content")); });
  }

  json::object frame(const json::object& vocabulary) const {
    json::array items;
    json::object ids;
    const auto add_if = [&](const char* flag_key, const char* key) {
      const auto token = std::ranges::find(settings_.special_tokens, key, &SpecialToken::name);
      if (!flag(flag_key) || token == settings_.special_tokens.end()) return;
      const std::int64_t id = id_of(token->fields.at("content"), vocabulary);
      items.push_back(json::object{{"SpecialToken", json::object{{"id", key}}}});
      ids[key] = json::object{{"ids", json::array(1, id)}};
    };
    add_if("add_bos_token", "bos_token");
    items.push_back(json::object{{"Sequence", json::object{{"id", "A"}}}});
    add_if("add_eos_token", "eos_token");
    return {{"type", "TemplateProcessing"}, {"single", items}, {"special_tokens", ids}};
  }

  const ReadFile& read_;
  Settings settings_;
  json::array added_;
};

}  // namespace

Tokenizer read_tokenizer(std::string_view folder, const ReadFile& read) {
  if (const auto file = read("tokenizer.json")) return Tokenizer(*file);
  const std::optional<std::string> merges = read("merges.txt");
  if (!merges || !read("vocab.json")) {
    throw SetupError(fmt::format(
        "the model folder {} has no tokenizer.json, nor both vocab.json and merges.txt. To convert "
        "another format, such as tokenizer.model, load it with AutoTokenizer of transformers and "
        "call save_pretrained",
        folder));
  }
  const std::string file = to_json_text(Assembler(read).assemble(*merges));
  try {
    return Tokenizer(file);
  } catch (const SetupError& error) {
    throw SetupError(fmt::format("vocab.json and merges.txt do not make a valid {}", error.what()));
  }
}

}  // namespace troupe
