#include "model/families/config_fields.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace troupe {
namespace {

/// A class with a head for text or for classes, or a family's bare one, such as LlamaModel.
bool has_known_head(std::string_view architecture) {
  const auto has = [&](std::string_view word) {
    return architecture.find(word) != std::string_view::npos;
  };
  return architecture.ends_with("ForCausalLM") ||
         architecture.ends_with("ForConditionalGeneration") ||
         architecture.ends_with("ForSequenceClassification") ||
         architecture.ends_with("ForTokenClassification") ||
         (architecture.ends_with("Model") && !has("For") && !has("Reward"));
}

}  // namespace

JsonFields with_defaults(const JsonFields& fields, std::string_view defaults_json) {
  return fields.with_defaults({defaults_json, "defaults"});
}

const char* either(const JsonFields& fields, const char* first, const char* second) {
  return fields.find(first) != nullptr ? first : second;
}

void require_plain_decoder(const JsonFields& fields) {
  require_flag(fields, "is_causal", true);
  // A model with a head of its own shares its family's layers, so it would load, and then give
  // nonsense.
  for (const std::string& name : fields.texts("architectures")) {
    if (has_known_head(name)) continue;
    fields.refuse("architectures",
                  "only causal language models, their classifiers and their bare models are "
                  "supported");
  }
}

void require_flag(const JsonFields& fields, const char* key, bool supported) {
  if (fields.flag(key).value_or(supported) != supported) {
    fields.refuse(key, fmt::format("only {} is supported", supported));
  }
}

void require_absent(const JsonFields& fields, const char* key) {
  if (fields.find(key) != nullptr) fields.refuse(key, "it is not supported");
}

void require_text(const JsonFields& fields, const char* key,
                  std::initializer_list<std::string_view> supported) {
  const std::optional<std::string> text = fields.text(key);
  if (text && std::ranges::count(supported, *text) == 0)
    fields.refuse(key, fmt::format("only {} is supported", fmt::join(supported, " or ")));
}

int read_width(const JsonFields& fields, const char* key) {
  return fields.required_integer(key, 1, max_width);
}

int read_count(const JsonFields& fields, const char* key) {
  return fields.required_integer(key, 1, max_count);
}

bool read_flag(const JsonFields& fields, const char* key) {
  return fields.flag(key).value_or(false);
}

Activation read_activation(const JsonFields& fields, const char* key) {
  const std::string name = fields.text(key).value_or("");
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "relu") return Activation::relu;
  if (name == "relu2") return Activation::relu_squared;
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") {
    return Activation::gelu_tanh;
  }
  fields.refuse(key,
                "only silu, swish, relu, relu2, gelu, gelu_new, gelu_pytorch_tanh and gelu_fast "
                "are supported");
}

float read_epsilon(const JsonFields& fields, const char* key) {
  return static_cast<float>(fields.required_number(key, 0, 1));
}

float usual_attention_scale(double head_size) {
  return static_cast<float>(1 / std::sqrt(head_size));
}

int read_window(const JsonFields& fields) {
  return fields.integer("sliding_window", 1, max_context).value_or(0);
}

int read_taps(const JsonFields& fields, const char* key) {
  return fields.required_integer(key, 2, ConvolutionShape::max_taps);
}

std::vector<bool> read_layer_types(const JsonFields& fields, const char* key, int num_layers,
                                   std::string_view usual, std::string_view special,
                                   const LayerTest& is_special) {
  std::vector<bool> types;
  if (fields.find(key) == nullptr) {
    for (int layer = 0; layer < num_layers; ++layer) types.push_back(is_special(layer));
    return types;
  }
  for (const std::string& type : fields.texts(key)) {
    if (type != usual && type != special)
      fields.refuse(key, fmt::format("only {} and {} are supported", usual, special));
    types.push_back(type == special);
  }
  if (std::ssize(types) != num_layers)
    fields.refuse(key, fmt::format("it must list all {} layers", num_layers));
  return types;
}

std::vector<int> read_windows(const JsonFields& fields, int num_layers, int window,
                              const LayerTest& slides) {
  if (window == 0 && std::ranges::count(fields.texts("layer_types"), "sliding_attention") > 0)
    fields.refuse("layer_types", "no sliding_window is in use");
  std::vector<int> windows;
  for (const bool is_sliding : read_layer_types(fields, "layer_types", num_layers, "full_attention",
                                                "sliding_attention", slides)) {
    windows.push_back(is_sliding ? window : 0);
  }
  return windows;
}

}  // namespace troupe
