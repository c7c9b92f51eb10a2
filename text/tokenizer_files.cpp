#include "text/tokenizer_files.hpp"

#include <algorithm>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/json_file.hpp"
#include "core/support/utf8.hpp"
#include "text/tokenizing/class_stages.hpp"
#include "text/tokenizing/encoder_stages.hpp"
#include "text/tokenizing/settings.hpp"
#include "text/tokenizing/token_list.hpp"

namespace troupe {
namespace {

namespace json = boost::json;
using namespace tokenizing;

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

/// Only the older files take it from the settings: a tokenizer.json has its own.
json::object frame_of(const Settings& settings, const TokenList& tokens) {
  json::array items;
  json::object ids;
  const auto add_if = [&](const char* flag_key, const char* key) {
    const auto token = std::ranges::find(settings.special_tokens, key, &SpecialToken::name);
    if (!settings.flag(flag_key) || token == settings.special_tokens.end()) return;
    const std::string content = *text_of(token->fields, "content");
    const std::optional<std::int64_t> id = tokens.id_of(content);
    if (!id) fail(config_file, fmt::format("{} is {}, which the model lacks", key, quote(content)));
    items.push_back(json::object{{"SpecialToken", json::object{{"id", key}}}});
    ids[key] = json::object{{"ids", json::array(1, *id)}};
  };
  add_if("add_bos_token", "bos_token");
  items.push_back(json::object{{"Sequence", json::object{{"id", "A"}}}});
  add_if("add_eos_token", "eos_token");
  return {{"type", "TemplateProcessing"}, {"single", items}, {"special_tokens", ids}};
}

std::string with_tokens(json::value& file, const Settings& settings, const TokenList& tokens,
                        const ReadFile& read) {
  add_encoder_frame(settings, tokens, file.get_object());
  close_up_spaces(settings, file.get_object());
  lower_sentences(read, file.get_object());
  file.get_object()["added_tokens"] = tokens.entries();
  file.get_object()["encode_special_tokens"] = settings.flag("split_special_tokens");
  return to_json_text(file);
}

/// The tokenizer.json with all that the files beside it change.
std::string complete_file(std::string_view text, const ReadFile& read) {
  json::value file(parse_json_file(text, "tokenizer.json"));
  const Settings settings = read_settings(read);
  adjust_stages(settings, file.get_object());
  const TokenList tokens(settings, read, Spec(&file, ""));
  fix_mistral_words(settings, read_object(read, "config.json"), tokens.num_ids(),
                    file.get_object());
  return with_tokens(file, settings, tokens, read);
}

[[noreturn]] void refuse_class(const Settings& settings, std::string_view supported) {
  const std::string name = text_of(settings.members, "tokenizer_class").value_or("");
  fail(config_file, fmt::format("tokenizer_class is {}, but without a tokenizer.json it must be {}",
                                name.empty() ? "missing" : quote(name), supported));
}

/// The tokenizer.json that stands for vocab.txt.
std::string assemble_pieces(std::string_view lines, const ReadFile& read) {
  const Settings settings = read_settings(read);
  if (settings.tokenizer_class != TokenizerClass::bert) refuse_class(settings, "BertTokenizer");
  json::value file;
  file.emplace_object()["model"] = word_piece_model(lines, settings);
  use_bert_stages(settings, file.get_object());
  return with_tokens(file, settings, TokenList(settings, read, Spec(&file, "")), read);
}

/// The tokenizer.json that stands for vocab.json and merges.txt.
std::string assemble_pairs(std::string_view merges, const ReadFile& read) {
  const Settings settings = read_settings(read);
  const bool is_roberta = settings.tokenizer_class == TokenizerClass::roberta;
  if (settings.tokenizer_class != TokenizerClass::gpt2 &&
      settings.tokenizer_class != TokenizerClass::qwen2 && !is_roberta) {
    refuse_class(settings, "GPT2Tokenizer, Qwen2Tokenizer or RobertaTokenizer");
  }
  json::value file;
  json::object& stages = file.emplace_object();
  stages["model"] =
      json::object{{"vocab", read_object(read, "vocab.json")}, {"merges", parse_merges(merges)}};
  add_byte_stages(settings, stages);
  const TokenList tokens(settings, read, Spec(&file, ""));
  if (!is_roberta) stages["post_processor"] = frame_of(settings, tokens);
  return with_tokens(file, settings, tokens, read);
}

/// `subject` names the files that it was assembled from.
Tokenizer from_assembled(const std::string& file, std::string_view subject) {
  try {
    return Tokenizer(file);
  } catch (const SetupError& error) {
    throw SetupError(fmt::format("{} not make a valid {}", subject, error.what()));
  }
}

}  // namespace

Tokenizer read_tokenizer(std::string_view folder, const ReadFile& read) {
  if (const auto file = read("tokenizer.json")) return Tokenizer(complete_file(*file, read));
  if (const auto merges = read("merges.txt"); merges && read("vocab.json"))
    return from_assembled(assemble_pairs(*merges, read), "vocab.json and merges.txt do");
  if (const auto lines = read("vocab.txt"))
    return from_assembled(assemble_pieces(*lines, read), "vocab.txt does");
  throw SetupError(fmt::format(
      "the model folder {} has no tokenizer.json, nor both vocab.json and merges.txt, nor "
      "vocab.txt. To convert another format, such as tokenizer.model, load it with AutoTokenizer "
      "of transformers and call save_pretrained",
      folder));
}

}  // namespace troupe
