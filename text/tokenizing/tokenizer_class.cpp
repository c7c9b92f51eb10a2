#include "text/tokenizing/tokenizer_class.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>
#include <utility>

#include "core/support/json.hpp"
#include "text/tokenizing/settings.hpp"

namespace troupe::tokenizing {
namespace {

namespace json = boost::json;

TokenizerClass class_named(std::string_view name) {
  if (name.ends_with("Fast")) name.remove_suffix(4);
  if (name == "GPT2Tokenizer") return TokenizerClass::gpt2;
  if (name == "Qwen2Tokenizer") return TokenizerClass::qwen2;
  if (name == "LlamaTokenizer") return TokenizerClass::llama;
  if (name == "CodeLlamaTokenizer") return TokenizerClass::code_llama;
  if (name == "BertTokenizer" || name == "DistilBertTokenizer") return TokenizerClass::bert;
  if (name == "RobertaTokenizer") return TokenizerClass::roberta;
  if (name == "XLMRobertaTokenizer") return TokenizerClass::xlm_roberta;
  return name == "GemmaTokenizer" ? TokenizerClass::gemma : TokenizerClass::other;
}

TokenizerClass class_of_family(std::string_view type) {
  if (type == "gpt2" || type == "opt") return TokenizerClass::gpt2;
  if (type.starts_with("qwen")) return TokenizerClass::qwen2;
  if (type == "bert" || type == "distilbert") return TokenizerClass::bert;
  if (type == "roberta") return TokenizerClass::roberta;
  if (type == "xlm-roberta") return TokenizerClass::xlm_roberta;
  return type == "gemma3" || type == "gemma3_text" ? TokenizerClass::gemma : TokenizerClass::other;
}

bool has_no_class(std::string_view type) {
  constexpr auto types =
      std::to_array<std::string_view>({"glm4_moe_lite", "kimi_k25", "ministral", "ministral3",
                                       "mistral", "mistral3", "mixtral", "phi3"});
  return std::ranges::count(types, type) > 0;
}

bool names_own_code(const json::object& config) {
  const json::value* map = find_member(config, "auto_map");
  return map != nullptr &&
         (!map->is_object() || find_member(map->get_object(), "AutoTokenizer") != nullptr);
}

}  // namespace

TokenizerClass find_class(const json::object& config, const json::object& model,
                          const ReadFile& read) {
  const std::string type = text_of(model, "model_type").value_or("");
  std::string name = text_of(config, "tokenizer_class").value_or("");
  if (name.empty()) name = text_of(model, "tokenizer_class").value_or("");
  const TokenizerClass chosen = name.empty() ? class_of_family(type) : class_named(name);

  // Checkpoints of these families so often name the wrong class that the name is not believed.
  if (!names_own_code(config)) {
    if (type == "qwen2") return TokenizerClass::qwen2;
    // Qwen3.5's class differs from Qwen2's only in the pattern, which that file has.
    if (type.starts_with("qwen3_5"))
      return read("tokenizer.json") ? TokenizerClass::qwen2 : TokenizerClass::other;
    if (has_no_class(type) && read("tokenizer.json")) return TokenizerClass::other;
  }
  if (chosen != TokenizerClass::llama && chosen != TokenizerClass::code_llama &&
      chosen != TokenizerClass::gemma) {
    return chosen;
  }
  // These mark spaces as SentencePiece does, which a vocabulary of bytes cannot spell.
  const bool has_bytes =
      read("tokenizer.json").value_or("").find(R"("ByteLevel")") != std::string::npos;
  return has_bytes ? TokenizerClass::other : chosen;
}

void add_default_tokens(TokenizerClass tokenizer_class, json::object& config) {
  const auto add = [&](std::initializer_list<std::pair<const char*, const char*>> tokens) {
    for (const auto& [name, content] : tokens) config.emplace(name, content);
  };
  constexpr const char* end = "<|endoftext|>";
  switch (tokenizer_class) {
    case TokenizerClass::gpt2:
      return add({{"unk_token", end}, {"bos_token", end}, {"eos_token", end}});
    case TokenizerClass::qwen2:
      return add({{"unk_token", end}, {"pad_token", end}, {"eos_token", end}});
    case TokenizerClass::code_llama:
      add({{"prefix_token", "▁<PRE>"}, {"middle_token", "▁<MID>"}, {"suffix_token", "▁<SUF>"}});
      add({{"eot_token", "▁<EOT>"}, {"fill_token", "<FILL_ME>"}});
      [[fallthrough]];
    case TokenizerClass::llama:
      return add({{"unk_token", "<unk>"}, {"bos_token", "<s>"}, {"eos_token", "</s>"}});
    case TokenizerClass::gemma:
      add({{"unk_token", "<unk>"}, {"bos_token", "<bos>"}, {"eos_token", "<eos>"}});
      return add({{"pad_token", "<pad>"}, {"mask_token", "<mask>"}});
    case TokenizerClass::bert:
      add({{"unk_token", "[UNK]"}, {"sep_token", "[SEP]"}, {"pad_token", "[PAD]"}});
      return add({{"cls_token", "[CLS]"}, {"mask_token", "[MASK]"}});
    case TokenizerClass::roberta:
    case TokenizerClass::xlm_roberta:
      add({{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}});
      add({{"sep_token", "</s>"}, {"pad_token", "<pad>"}, {"cls_token", "<s>"}});
      return add({{"mask_token", "<mask>"}});
    case TokenizerClass::other:
      return;
  }
}

}  // namespace troupe::tokenizing
