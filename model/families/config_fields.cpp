#include "model/families/config_fields.hpp"

#include <cmath>

#include <fmt/core.h>

namespace troupe {
namespace {

constexpr int max_vocab_size = 1 << 26;

ModelConfig read_sizes(const JsonFields& fields, const WeightNames& names, const SizeKeys& keys) {
  ModelConfig config;
  config.names = names;
  config.vocab_size = fields.required_integer("vocab_size", 1, max_vocab_size);
  config.max_positions = fields.required_integer(keys.positions, 1, max_context);
  config.hidden_size = fields.required_integer(keys.width, 1, max_width);
  config.num_layers = fields.required_integer(keys.layers, 1, max_count);
  config.num_heads = fields.required_integer(keys.heads, 1, max_count);
  config.tied_embeddings = fields.flag("tie_word_embeddings").value_or(false);
  return config;
}

int even_head_size(const JsonFields& fields, const char* heads_key, const ModelConfig& config) {
  if (config.hidden_size % config.num_heads != 0) {
    fields.refuse(heads_key, fmt::format("it must divide the width, {}", config.hidden_size));
  }
  return config.hidden_size / config.num_heads;
}

void read_rotary_heads(const JsonFields& fields, ModelConfig& config) {
  config.num_kv_heads =
      fields.integer("num_key_value_heads", 1, max_count).value_or(config.num_heads);
  if (config.num_heads % config.num_kv_heads != 0) {
    fields.refuse("num_key_value_heads",
                  fmt::format("it must divide num_attention_heads, {}", config.num_heads));
  }
  const std::optional<int> head_dim = fields.integer("head_dim", 1, max_count);
  config.head_size = head_dim ? *head_dim : even_head_size(fields, "num_attention_heads", config);
  if (config.head_size % 2 != 0) {
    fields.refuse("head_dim",
                  fmt::format("rotary heads need an even size, not {}", config.head_size));
  }
  config.attention.scale = usual_attention_scale(config.head_size);
}

/// A class with a head for text, or a family's bare one, such as LlamaModel.
bool can_generate(std::string_view architecture) {
  const auto has = [&](std::string_view word) {
    return architecture.find(word) != std::string_view::npos;
  };
  return architecture.ends_with("ForCausalLM") ||
         architecture.ends_with("ForConditionalGeneration") ||
         (architecture.ends_with("Model") && !has("For") && !has("Reward"));
}

}  // namespace

JsonFields with_defaults(const JsonFields& fields, std::string_view defaults_json) {
  return fields.with_defaults({defaults_json, "defaults"});
}

void require_plain_decoder(const JsonFields& fields) {
  require_flag(fields, "is_causal", true);
  // A classifier or a reward model shares its family's layers, so it would load, and then generate
  // nonsense.
  for (const std::string& name : fields.texts("architectures")) {
    if (!can_generate(name))
      fields.refuse("architectures", "only causal language models are supported");
  }
  if (fields.find("quantization_config") != nullptr) {
    fields.refuse("quantization_config",
                  "only bfloat16, float16 and float32 weights are supported");
  }
  if (const auto layers = fields.object("per_layer_config"); layers && !layers->members().empty()) {
    fields.refuse("per_layer_config", "settings that differ between layers are not supported");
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

Activation read_activation(const JsonFields& fields, const char* key) {
  const std::string name = fields.text(key).value_or("");
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "relu") return Activation::relu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") {
    return Activation::gelu_tanh;
  }
  fields.refuse(key,
                "only silu, swish, relu, gelu_new, gelu_pytorch_tanh and gelu_fast are supported");
}

float read_epsilon(const JsonFields& fields, const char* key) {
  return static_cast<float>(fields.required_number(key, 0, 1));
}

float usual_attention_scale(double head_size) {
  return static_cast<float>(1 / std::sqrt(head_size));
}

ModelConfig read_rotary_shape(const JsonFields& fields, const WeightNames& names,
                              const char* activation_key) {
  ModelConfig config = read_sizes(fields, names, {});
  config.mlp_size = fields.required_integer("intermediate_size", 1, max_width);
  read_rotary_heads(fields, config);
  config.norm_epsilon = read_epsilon(fields, "rms_norm_eps");
  config.activation = read_activation(fields, activation_key);
  return config;
}

ModelConfig read_learned_shape(const JsonFields& fields, const WeightNames& names,
                               const SizeKeys& keys) {
  ModelConfig config = read_sizes(fields, names, keys);
  config.num_kv_heads = config.num_heads;
  config.head_size = even_head_size(fields, keys.heads, config);
  config.attention.scale = usual_attention_scale(config.head_size);
  config.norm = NormKind::layer;
  config.activation = read_activation(fields, "activation_function");
  return config;
}

void read_attention_bias(const JsonFields& fields, ModelConfig& config) {
  config.qkv_bias = config.attention_out_bias = fields.flag("attention_bias").value_or(false);
}

int read_window(const JsonFields& fields) {
  return fields.integer("sliding_window", 1, max_context).value_or(0);
}

void read_sliding_layers(const JsonFields& fields, const std::function<bool(int layer)>& slides,
                         ModelConfig& config) {
  if (fields.find("layer_types") == nullptr) {
    for (int layer = 0; layer < config.num_layers; ++layer) config.sliding.push_back(slides(layer));
    return;
  }
  for (const std::string& type : fields.texts("layer_types")) {
    if (type != "sliding_attention" && type != "full_attention") {
      fields.refuse("layer_types", "only full_attention and sliding_attention are supported");
    }
    if (type == "sliding_attention" && config.attention.window == 0) {
      fields.refuse("layer_types", "no sliding_window is in use");
    }
    config.sliding.push_back(type == "sliding_attention");
  }
  if (std::ssize(config.sliding) != config.num_layers) {
    fields.refuse("layer_types", fmt::format("it must list all {} layers", config.num_layers));
  }
}

}  // namespace troupe
