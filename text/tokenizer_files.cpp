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
#include "core/json.hpp"
#include "core/utf8.hpp"
#include "text/tokenizing/settings_file.hpp"

namespace troupe {
namespace {

namespace json = boost::json;
using namespace tokenizing;

constexpr std::string_view end_of_text = "<|endoftext|>";
constexpr std::string_view qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

enum class TokenizerClass : std::uint8_t { gpt2, qwen2 };

/// Empty for a file that is absent.
json::object read_object(const ReadFile& read, std::string_view file) {
  return parse_settings(read(file).value_or("{}"), file);
}

/// Empty unless the member is a string.
std::string text_of(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
}

json::array parse_merges(std::string_view text) {
  if (const std::size_t valid = valid_utf8_prefix(text); valid != text.size()) {
    fail("merges.txt", fmt::format("the file is not valid UTF-8 at byte {}", valid));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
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

/// A token is written as its text, or as an object with that "content" and some flags.
json::object to_added_token(const json::value& token, std::string_view key) {
  if (token.is_string()) return {{"content", token}};
  if (!token.is_object() || text_of(token.get_object(), "content").empty()) {
    fail("tokenizer_config.json or special_tokens_map.json",
         fmt::format("a token in {} must be a string or an object with a \"content\"", key));
  }
  return token.get_object();
}

/// Writes the tokenizer.json that stands for the older files.
class Assembler {
 public:
  explicit Assembler(const ReadFile& read)
      : read_(read), settings_(read_object(read, config_file)), class_(find_class()) {
    // A config that lists its added tokens has superseded the two files that held them.
    const json::value* listed = settings_.if_contains("added_tokens_decoder");
    const json::object by_id = listed != nullptr ? checked_list(*listed) : json::object();
    if (listed == nullptr) {
      for (const auto& member : read_object(read, token_map_file)) {
        settings_[member.key()] = member.value();
      }
    }
    const char* third = class_ == TokenizerClass::gpt2 ? "bos_token" : "pad_token";
    for (const char* name : {"unk_token", "eos_token", third}) settings_.emplace(name, end_of_text);
    const json::array specials = special_tokens();
    added_ = listed != nullptr ? in_order(by_id) : read_added_tokens_file(specials);
    add_specials(specials);
  }

  json::object assemble(std::string_view merges) const {
    json::object file{{"added_tokens", added_}};
    file["model"] =
        json::object{{"vocab", read_object(read_, "vocab.json")}, {"merges", parse_merges(merges)}};
    file["decoder"] = json::object{{"type", "ByteLevel"}};
    json::object bytes{{"type", "ByteLevel"},
                       {"add_prefix_space", flag("add_prefix_space")},
                       {"use_regex", class_ == TokenizerClass::gpt2}};
    json::array steps;
    if (class_ == TokenizerClass::qwen2) {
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
  TokenizerClass find_class() const {
    const std::string name = text_of(settings_, "tokenizer_class");
    if (name == "GPT2Tokenizer" || name == "GPT2TokenizerFast") return TokenizerClass::gpt2;
    if (name == "Qwen2Tokenizer" || name == "Qwen2TokenizerFast") return TokenizerClass::qwen2;
    const std::string type =
        name.empty() ? text_of(read_object(read_, "config.json"), "model_type") : "";
    if (type == "gpt2" || type == "opt") return TokenizerClass::gpt2;
    if (type == "qwen2" || type == "qwen3") return TokenizerClass::qwen2;
    fail(config_file, fmt::format("tokenizer_class is {}, but without a tokenizer.json it must be "
                                  "GPT2Tokenizer or Qwen2Tokenizer",
                                  name.empty() ? "missing" : quote(name)));
  }

  bool flag(std::string_view key) const {
    const json::value* value = settings_.if_contains(key);
    if (value == nullptr || value->is_null()) return false;
    if (!value->is_bool()) fail(config_file, fmt::format("{} must be true or false", key));
    return value->get_bool();
  }

  json::array special_tokens() const {
    json::array tokens;
    const auto add = [&](const json::value& token, std::string_view key) {
      if (!token.is_null()) tokens.push_back(to_added_token(token, key));
    };
    for (const char* key : named_tokens) {
      if (const json::value* token = settings_.if_contains(key)) add(*token, key);
    }
    for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
      const json::value* more = settings_.if_contains(key);
      if (more != nullptr && more->is_array()) {
        for (const json::value& token : more->get_array()) add(token, key);
      } else if (more != nullptr && more->is_object()) {
        for (const auto& member : more->get_object()) add(member.value(), key);
      }
    }
    return tokens;
  }

  static json::object checked_list(const json::value& listed) {
    if (!listed.is_object()) fail(config_file, "added_tokens_decoder must be an object");
    return listed.get_object();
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
      sorted[id] = to_added_token(member.value(), "added_tokens_decoder");
    }
    json::array tokens;
    for (auto& [id, token] : sorted) tokens.push_back(std::move(token));
    return tokens;
  }

  json::array read_added_tokens_file(const json::array& specials) const {
    constexpr std::string_view file = "added_tokens.json";
    std::set<std::string> special;
    for (const json::value& token : specials)
      special.insert(text_of(token.get_object(), "content"));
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

  void add_specials(const json::array& specials) {
    for (const json::value& token : specials) {
      const auto found = find_added(token.at("content"));
      json::value& added =
          found == added_.end() ? added_.emplace_back(token) : added_[found - added_.begin()];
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
      const json::value* token = settings_.if_contains(key);
      if (!flag(flag_key) || token == nullptr || token->is_null()) return;
      const json::object added = to_added_token(*token, key);
      items.push_back(json::object{{"SpecialToken", json::object{{"id", key}}}});
      ids[key] = json::object{{"ids", json::array(1, id_of(added.at("content"), vocabulary))}};
    };
    add_if("add_bos_token", "bos_token");
    items.push_back(json::object{{"Sequence", json::object{{"id", "A"}}}});
    add_if("add_eos_token", "eos_token");
    return {{"type", "TemplateProcessing"}, {"single", items}, {"special_tokens", ids}};
  }

  const ReadFile& read_;
  json::object settings_;
  TokenizerClass class_;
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
