#include "text/tokenizing/encoder_stages.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/tokenizing/word_model.hpp"

namespace troupe::tokenizing {
namespace {

namespace json = boost::json;

Spec stage_of(json::object& file, const char* key) {
  return {&file[key], key};
}

/// Null if the file has no normalizer of this type.
json::value normalizer_of_type(json::object& file, std::string_view type) {
  for (const Spec& step : stage_of(file, "normalizer").components("normalizers")) {
    if (step["type"].string() == type) return step.object();
  }
  return nullptr;
}

std::string named_token(const Settings& settings, const char* name) {
  const auto token = std::ranges::find(settings.special_tokens, name, &SpecialToken::name);
  if (token == settings.special_tokens.end()) fail(config_file, fmt::format("{} is null", name));
  return *text_of(token->fields, "content");
}

}  // namespace

json::object word_piece_model(std::string_view lines, const Settings& settings) {
  if (const std::size_t valid = valid_utf8_prefix(lines); valid != lines.size())
    fail("vocab.txt", fmt::format("the file is not valid UTF-8 at byte {}", valid));
  if (lines.starts_with("\xEF\xBB\xBF")) lines.remove_prefix(3);
  json::object ids;
  for (int id = 0; !lines.empty(); ++id) {
    std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    ids[line] = id;
  }
  return {{"type", "WordPiece"},
          {"vocab", std::move(ids)},
          {"unk_token", named_token(settings, "unk_token")},
          {"continuing_subword_prefix", "##"},
          {"max_input_chars_per_word", 100}};
}

void use_bert_stages(const Settings& settings, json::object& file) {
  if (word_model_kind(stage_of(file, "model")) != WordModelKind::word_piece) return;
  // Where the settings are silent the file knows best how its model was trained.
  json::value normalizer = normalizer_of_type(file, "BertNormalizer");
  if (normalizer.is_null()) normalizer = json::object{{"type", "BertNormalizer"}};
  for (const auto& [setting, key] : {std::pair{"do_lower_case", "lowercase"},
                                     {"tokenize_chinese_chars", "handle_chinese_chars"},
                                     {"strip_accents", "strip_accents"}}) {
    if (find_member(settings.members, setting) != nullptr)
      normalizer.get_object()[key] = settings.flag(setting);
  }
  file["normalizer"] = std::move(normalizer);
  file["pre_tokenizer"] = json::object{{"type", "BertPreTokenizer"}};
  file["decoder"] = json::object{{"type", "WordPiece"}, {"prefix", "##"}};
}

void use_xlm_roberta_stages(const Settings& settings, json::object& file) {
  if (word_model_kind(stage_of(file, "model")) != WordModelKind::unigram) return;
  const json::object marks{
      {"type", "Metaspace"},
      {"replacement", "▁"},
      {"prepend_scheme", settings.flag("add_prefix_space", true) ? "always" : "never"}};
  json::value character_map = normalizer_of_type(file, "Precompiled");
  file["normalizer"] = std::move(character_map);
  file["pre_tokenizer"] = json::object{
      {"type", "Sequence"},
      {"pretokenizers", json::array{json::object{{"type", "WhitespaceSplit"}}, marks}}};
  file["decoder"] = marks;
}

void add_encoder_frame(const Settings& settings, const TokenList& tokens, json::object& file) {
  const TokenizerClass kind = settings.tokenizer_class;
  const bool is_bert = kind == TokenizerClass::bert;
  if (!is_bert && kind != TokenizerClass::roberta && kind != TokenizerClass::xlm_roberta) return;
  if (find_member(file, "post_processor") != nullptr) return;
  const auto with_id = [&](const char* name) {
    const std::string content = named_token(settings, name);
    const std::optional<std::int64_t> id = tokens.id_of(content);
    if (!id)
      fail(config_file, fmt::format("{} is {}, which the model lacks", name, quote(content)));
    return json::array{content, *id};
  };
  json::object frame{{"type", is_bert ? "BertProcessing" : "RobertaProcessing"}};
  frame["cls"] = with_id("cls_token");
  frame["sep"] = with_id("sep_token");
  file["post_processor"] = std::move(frame);
}

void close_up_spaces(const Settings& settings, json::object& file) {
  if (word_model_kind(stage_of(file, "model")) == WordModelKind::bpe) return;
  if (!settings.flag("clean_up_tokenization_spaces") || file["decoder"].is_null()) return;
  json::array steps{file["decoder"], json::object{{"type", "Fuse"}}};
  for (const char* spaced : {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"}) {
    std::string closed = spaced;
    std::erase(closed, ' ');
    steps.push_back(json::object{
        {"type", "Replace"}, {"pattern", json::object{{"String", spaced}}}, {"content", closed}});
  }
  file["decoder"] = json::object{{"type", "Sequence"}, {"decoders", std::move(steps)}};
}

void lower_sentences(const ReadFile& read, json::object& file) {
  const json::object config = read_object(read, "sentence_bert_config.json");
  const json::value* lowers = find_member(config, "do_lower_case");
  if (lowers == nullptr || *lowers != true) return;
  json::array steps;
  steps.push_back(json::object{{"type", "Lowercase"}});
  if (const json::value* own = find_member(file, "normalizer")) steps.push_back(*own);
  file["normalizer"] = json::object{{"type", "Sequence"}, {"normalizers", std::move(steps)}};
}

}  // namespace troupe::tokenizing
