#include "text/tokenizing/class_stages.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

#include "core/support/json.hpp"
#include "text/tokenizing/encoder_stages.hpp"

namespace troupe::tokenizing {
namespace {

namespace json = boost::json;

constexpr std::string_view qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view mistral_words =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

json::object split_into(std::string_view words) {
  return {{"type", "Split"}, {"behavior", "Isolated"}, {"pattern", json::object{{"Regex", words}}}};
}

bool is_early_mistral(const json::object& model) {
  constexpr std::array types{"mistral", "mistral3", "ministral", "pixtral", "voxtral"};
  const std::string type = text_of(model, "model_type").value_or("");
  const std::string version = text_of(model, "transformers_version").value_or("");
  const bool is_early = std::strtol(version.c_str(), nullptr, 10) < 5 ||
                        version.starts_with("5.0.0rc") || version.starts_with("5.0.0.dev");
  return is_early && std::ranges::find(types, type) != types.end();
}

void set_prefix_space(json::value& stage, bool adds_space) {
  json::object* fields = stage.if_object();
  if (fields == nullptr) return;
  if (text_of(*fields, "type") == "ByteLevel") (*fields)["add_prefix_space"] = adds_space;
  if (json::value* steps = fields->if_contains("pretokenizers"); steps && steps->is_array()) {
    for (json::value& step : steps->get_array()) set_prefix_space(step, adds_space);
  }
}

/// What the classes of SentencePiece models share.
void use_pieces(json::object& file, bool strips_space) {
  if (json::object* model = file["model"].if_object()) {
    (*model)["byte_fallback"] = true;
    (*model)["fuse_unk"] = true;
    (*model)["ignore_merges"] = false;
  }
  json::value steps = parse_json(R"([
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
      {"type": "ByteFallback"}, {"type": "Fuse"},
      {"type": "Strip", "content": " ", "start": 1, "stop": 0}])");
  if (!strips_space) steps.get_array().pop_back();
  file["decoder"] = json::object{{"type", "Sequence"}, {"decoders", std::move(steps)}};
}

/// With `legacy`, a space goes in front of the text after each added token, and without it only in
/// front of the whole text.
void use_llama_stages(const Settings& settings, json::object& file) {
  const bool is_llama = settings.tokenizer_class == TokenizerClass::llama;
  const bool adds_space = settings.flag("add_prefix_space", true);
  const char* where = is_llama && settings.flag("legacy") ? "always" : "first";
  use_pieces(file, adds_space || !is_llama);
  file["normalizer"] = nullptr;
  file["pre_tokenizer"] = json::object{{"type", "Metaspace"},
                                       {"replacement", "▁"},
                                       {"prepend_scheme", adds_space ? where : "never"},
                                       {"split", false}};
}

void use_gemma_stages(json::object& file) {
  use_pieces(file, /*strips_space=*/false);
  file["normalizer"] =
      parse_json(R"({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})");
  file["pre_tokenizer"] = nullptr;
}

}  // namespace

void add_byte_stages(const Settings& settings, json::object& file) {
  json::array steps;
  if (settings.tokenizer_class == TokenizerClass::qwen2) {
    file["normalizer"] = json::object{{"type", "NFC"}};
    steps.push_back(split_into(qwen2_words));
  }
  steps.push_back(json::object{{"type", "ByteLevel"},
                               {"add_prefix_space", settings.flag("add_prefix_space")},
                               {"use_regex", settings.tokenizer_class != TokenizerClass::qwen2}});
  file["pre_tokenizer"] = json::object{{"type", "Sequence"}, {"pretokenizers", std::move(steps)}};
  file["decoder"] = json::object{{"type", "ByteLevel"}};
}

void adjust_stages(const Settings& settings, json::object& file) {
  switch (settings.tokenizer_class) {
    case TokenizerClass::gpt2:
    case TokenizerClass::qwen2:
    case TokenizerClass::roberta:
      return set_prefix_space(file["pre_tokenizer"], settings.flag("add_prefix_space"));
    case TokenizerClass::llama:
    case TokenizerClass::code_llama:
      return use_llama_stages(settings, file);
    case TokenizerClass::gemma:
      return use_gemma_stages(file);
    case TokenizerClass::bert:
      return use_bert_stages(settings, file);
    case TokenizerClass::xlm_roberta:
      return use_xlm_roberta_stages(settings, file);
    case TokenizerClass::other:
      return;
  }
}

void fix_mistral_words(const Settings& settings, const json::object& model, std::int64_t num_tokens,
                       json::object& file) {
  // Smaller vocabularies are SentencePiece's, which have no such pattern.
  if (num_tokens <= 100'000 || !is_early_mistral(model) || !settings.flag("fix_mistral_regex"))
    return;
  json::object* stage = file["pre_tokenizer"].if_object();
  if (stage == nullptr) return;
  if (json::value* steps = stage->if_contains("pretokenizers")) {
    if (steps->is_array() && !steps->get_array().empty())
      steps->get_array()[0] = split_into(mistral_words);
    return;
  }
  if (text_of(*stage, "type") == "Metaspace")
    *stage = {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", false}};
  *stage = json::object{{"type", "Sequence"},
                        {"pretokenizers", json::array{split_into(mistral_words), *stage}}};
}

}  // namespace troupe::tokenizing
