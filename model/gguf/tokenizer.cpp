#include "model/gguf/tokenizer.hpp"

#include <algorithm>
#include <utility>

#include "core/support/json.hpp"
#include "model/gguf/piece_merges.hpp"
#include "model/gguf/token_table.hpp"
#include "model/gguf/word_patterns.hpp"

namespace troupe::gguf {
namespace {

namespace json = boost::json;

const json::value& listed_merges(const JsonFields& metadata) {
  constexpr const char* key = "tokenizer.ggml.merges";
  const json::value* merges = metadata.find(key);
  if (merges == nullptr || !merges->is_array())
    metadata.refuse(key, "it must be a list of strings");
  return *merges;
}

json::object byte_level_stages(const WordPattern& pattern) {
  json::array steps;
  if (pattern.isolates_digits)
    steps.push_back(json::object{{"type", "Digits"}, {"individual_digits", true}});
  steps.push_back(json::object{{"type", "Split"},
                               {"behavior", "Isolated"},
                               {"pattern", json::object{{"Regex", pattern.regex}}}});
  steps.push_back(
      json::object{{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", false}});
  json::object file{{"model", json::object{{"ignore_merges", pattern.takes_whole_words}}},
                    {"pre_tokenizer", json::object{{"type", "Sequence"}, {"pretokenizers", steps}}},
                    {"decoder", json::object{{"type", "ByteLevel"}}}};
  if (pattern.composes) file["normalizer"] = json::object{{"type", "NFC"}};
  return file;
}

/// The space goes in front of the text after each added token too, as in llama.cpp.
json::object piece_stages(const TokenTable& tokens, bool adds_space) {
  json::value inward = parse_json(R"([{"type": "Prepend", "prepend": "▁"},
      {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}])");
  json::value outward = parse_json(R"([
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
      {"type": "ByteFallback"}, {"type": "Fuse"},
      {"type": "Strip", "content": " ", "start": 1, "stop": 0}])");
  if (!adds_space) {
    inward.get_array().erase(inward.get_array().begin());
    outward.get_array().pop_back();
  }
  json::object model{{"byte_fallback", true}, {"fuse_unk", true}};
  if (tokens.unknown) model["unk_token"] = tokens.spellings[*tokens.unknown];
  return {{"model", model},
          {"normalizer", json::object{{"type", "Sequence"}, {"normalizers", inward}}},
          {"decoder", json::object{{"type", "Sequence"}, {"decoders", outward}}}};
}

void add_tokens(const TokenTable& tokens, json::object& file) {
  json::object vocabulary;
  vocabulary.reserve(tokens.size());
  json::array added;
  for (int id = 0; id < tokens.size(); ++id) {
    const std::string& spelling = tokens.spellings[id];
    if (spelling.empty() || !vocabulary.emplace(spelling, id).second) continue;
    const TokenKind kind = tokens.kinds[id];
    const bool is_special = kind == TokenKind::control || kind == TokenKind::unknown ||
                            std::ranges::binary_search(tokens.ends, id);
    if (!is_special && kind != TokenKind::user_defined) continue;
    added.push_back(json::object{
        {"id", id}, {"content", spelling}, {"special", is_special}, {"normalized", false}});
  }
  file["model"].get_object()["vocab"] = std::move(vocabulary);
  file["added_tokens"] = std::move(added);
}

json::object make_frame(const JsonFields& metadata, const TokenTable& tokens,
                        bool usually_adds_bos) {
  json::array items;
  json::object ids;
  const auto add = [&](const char* key, std::optional<int> id) {
    if (!id) metadata.refuse(key, "the token to add has no id");
    items.push_back(json::object{{"SpecialToken", json::object{{"id", key}}}});
    ids[key] = json::object{{"ids", json::array(1, *id)}};
  };
  constexpr const char* bos_key = "tokenizer.ggml.add_bos_token";
  constexpr const char* eos_key = "tokenizer.ggml.add_eos_token";
  // Early files of Gemma 4 say false by mistake, which llama.cpp overrides too.
  if (metadata.flag(bos_key).value_or(usually_adds_bos) ||
      metadata.text("tokenizer.ggml.model") == "gemma4")
    add(bos_key, tokens.bos);
  items.push_back(json::object{{"Sequence", json::object{{"id", "A"}}}});
  if (metadata.flag(eos_key).value_or(false)) add(eos_key, tokens.eos);
  return {{"type", "TemplateProcessing"}, {"single", items}, {"special_tokens", ids}};
}

}  // namespace

std::string make_tokenizer_json(const JsonFields& metadata) {
  constexpr const char* model_key = "tokenizer.ggml.model";
  constexpr const char* space_key = "tokenizer.ggml.add_space_prefix";
  constexpr const char* trim_key = "tokenizer.ggml.remove_extra_whitespaces";
  const std::string model = metadata.text(model_key).value_or("");
  if (model != "gpt2" && model != "llama" && model != "gemma4") {
    metadata.refuse(
        model_key,
        "the supported ones are gemma4, gpt2 and llama; --tokenizer can name the original model");
  }
  const TokenTable tokens(metadata);
  if (tokens.size() == 0) metadata.refuse("tokenizer.ggml.tokens", "it must list the tokens");
  const bool adds_space = metadata.flag(space_key).value_or(model == "llama");
  if (adds_space && model == "gpt2") metadata.refuse(space_key, "only false is supported for gpt2");
  if (metadata.flag(trim_key).value_or(false)) metadata.refuse(trim_key, "only false is supported");

  const WordPattern* pattern = model == "gpt2" ? &find_word_pattern(metadata) : nullptr;
  json::object file =
      pattern != nullptr ? byte_level_stages(*pattern) : piece_stages(tokens, adds_space);
  file["model"].get_object()["merges"] = model == "llama"
                                             ? json::value(merges_from_scores(metadata, tokens))
                                             : listed_merges(metadata);
  add_tokens(tokens, file);
  file["post_processor"] = make_frame(metadata, tokens, pattern == nullptr || pattern->adds_bos);
  return to_json_text(json::value(std::move(file)));
}

std::string make_tokenizer_config(const JsonFields& metadata) {
  const TokenTable tokens(metadata);
  // No class may rebuild the stages.
  json::object config{{"tokenizer_class", "PreTrainedTokenizerFast"}};
  for (const auto& [name, id] :
       {std::pair("bos_token", tokens.bos), std::pair("eos_token", tokens.eos),
        std::pair("unk_token", tokens.unknown), std::pair("pad_token", tokens.padding)}) {
    if (id) config[name] = tokens.spellings[*id];
  }
  json::object templates;
  if (const auto source = metadata.text("tokenizer.chat_template")) templates["default"] = *source;
  if (const auto source = metadata.text("tokenizer.chat_template.tool_use"))
    templates["tool_use"] = *source;
  config["chat_template"] = std::move(templates);
  return to_json_text(config);
}

std::string make_generation_config(const JsonFields& metadata) {
  const std::vector<int> ends = TokenTable(metadata).ends;
  json::object config{{"eos_token_id", json::array(ends.begin(), ends.end())}};
  for (const auto& [name, key] :
       {std::pair("temperature", "general.sampling.temp"),
        std::pair("top_k", "general.sampling.top_k"), std::pair("top_p", "general.sampling.top_p"),
        std::pair("min_p", "general.sampling.min_p"),
        std::pair("repetition_penalty", "general.sampling.penalty_repeat")}) {
    if (const json::value* value = metadata.find(key)) config[name] = *value;
  }
  return to_json_text(config);
}

}  // namespace troupe::gguf
