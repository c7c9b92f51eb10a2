#include "model/families/families.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "model/families/config_fields.hpp"

namespace troupe {
namespace {

struct Family {
  std::string_view model_type;
  ReadConfig* read;
  bool has_layer_settings = false;  ///< It reads `per_layer_config`.
};

constexpr std::array families{
    Family{"bert", read_bert},
    Family{"deepseek_v3", read_deepseek_v3},
    Family{"gemma3_text", read_gemma3_text},
    Family{"gemma4_text", read_gemma4_text, true},
    Family{"gemma4_unified_text", read_gemma4_unified_text, true},
    Family{"glm4_moe_lite", read_glm4_moe_lite},
    Family{"gpt2", read_gpt2},
    Family{"gpt_oss", read_gpt_oss},
    Family{"kimi_k2", read_deepseek_v3},
    Family{"lfm2", read_lfm2},
    Family{"lfm2_moe", read_lfm2_moe},
    Family{"llama", read_llama},
    Family{"ministral", read_mistral},
    Family{"ministral3", read_ministral3},
    Family{"mistral", read_mistral},
    Family{"mixtral", read_mixtral},
    Family{"nemotron_h", read_nemotron_h},
    Family{"opt", read_opt},
    Family{"phi3", read_phi3},
    Family{"qwen2", read_qwen2},
    Family{"qwen2_5_vl_text", read_qwen2_5_vl_text},
    Family{"qwen3", read_qwen3},
    Family{"qwen3_5_moe_text", read_qwen3_5_moe_text},
    Family{"qwen3_5_text", read_qwen3_5_text},
    Family{"qwen3_moe", read_qwen3_moe},
    Family{"qwen3_next", read_qwen3_next},
    Family{"qwen3_vl_moe_text", read_qwen3_vl_moe_text},
    Family{"qwen3_vl_text", read_qwen3_vl_text},
    Family{"roberta", read_roberta},
    Family{"xlm-roberta", read_xlm_roberta},
};

/// A model that also sees or hears. Only its text model is ever read.
struct Wrapper {
  enum class Text : std::uint8_t { fixed, named_in_config };

  std::string_view model_type;
  std::string_view text_type;
  bool ties_by_default = false;
  Text text = Text::fixed;
};

constexpr std::array wrappers{
    Wrapper{"gemma3", "gemma3_text", true},
    Wrapper{"gemma4", "gemma4_text", true},
    Wrapper{"gemma4_unified", "gemma4_unified_text", true},
    Wrapper{"idefics3", "llama", false, Wrapper::Text::named_in_config},
    Wrapper{"kimi_k25", "deepseek_v3", true, Wrapper::Text::named_in_config},
    Wrapper{"mistral3", "mistral", true, Wrapper::Text::named_in_config},
    Wrapper{"qwen2_5_vl", "qwen2_5_vl_text"},
    Wrapper{"qwen3_5", "qwen3_5_text"},
    Wrapper{"qwen3_5_moe", "qwen3_5_moe_text"},
    Wrapper{"qwen3_vl", "qwen3_vl_text"},
    Wrapper{"qwen3_vl_moe", "qwen3_vl_moe_text", true},
};

ModelConfig read_text_model(const JsonFields& fields, std::string_view model_type) {
  const auto* family = std::ranges::find(families, model_type, &Family::model_type);
  if (family == families.end()) {
    fields.refuse("model_type", fmt::format("the supported types are {}",
                                            fmt::join(supported_model_types(), ", ")));
  }
  if (!family->has_layer_settings && !fields.object_or_empty("per_layer_config").members().empty())
    fields.refuse("per_layer_config", "settings that differ between layers are not supported");
  ModelConfig config = family->read(fields);
  if (!config.is_encoder) require_plain_decoder(fields);
  return config;
}

/// An older config has the text model's fields at its top.
ModelConfig read_wrapped(const JsonFields& fields, const Wrapper& wrapper) {
  require_plain_decoder(fields);
  const std::optional<JsonFields> text = fields.object("text_config");
  std::optional<std::string> named;
  if (wrapper.text == Wrapper::Text::named_in_config) {
    if (!text) fields.refuse("text_config", "it must describe the text model");
    named = text->text("model_type");
  }
  ModelConfig config =
      read_text_model(text.value_or(fields), named.value_or(std::string(wrapper.text_type)));
  if (config.is_encoder) text->refuse("model_type", "an encoder cannot be another model's part");
  // A head that is stored is used even so, so a tie only ever stands in for a missing one.
  config.tied_embeddings = fields.flag("tie_word_embeddings").value_or(wrapper.ties_by_default) ||
                           (text && read_flag(*text, "tie_word_embeddings"));
  return config;
}

}  // namespace

ModelConfig read_family(const JsonFields& fields) {
  const std::string model_type = fields.text("model_type").value_or("");
  const auto* wrapper = std::ranges::find(wrappers, model_type, &Wrapper::model_type);
  ModelConfig config = wrapper != wrappers.end() ? read_wrapped(fields, *wrapper)
                                                 : read_text_model(fields, model_type);
  config.family = model_type;
  return config;
}

std::vector<std::string_view> supported_model_types() {
  std::vector<std::string_view> types;
  types.reserve(families.size() + wrappers.size());
  for (const Family& family : families) types.push_back(family.model_type);
  for (const Wrapper& wrapper : wrappers) types.push_back(wrapper.model_type);
  std::ranges::sort(types);
  return types;
}

}  // namespace troupe
