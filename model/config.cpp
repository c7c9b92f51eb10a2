#include "model/config.hpp"

#include <array>
#include <cmath>

#include <fmt/format.h>

#include "model/json_fields.hpp"
#include "model/rope_config.hpp"
#include "model/weight_names.hpp"

namespace troupe {
namespace {

// Far beyond any real model, and small enough that sums and products of them fit an int.
constexpr int max_width = 1 << 20;
constexpr int max_count = 1 << 12;
constexpr int max_vocab_size = 1 << 26;

Activation read_activation(const JsonFields& fields, const char* key, const char* fallback) {
  const std::string name = fields.text(key).value_or(fallback);
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "relu") return Activation::relu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") {
    return Activation::gelu_tanh;
  }
  fields.refuse(key,
                "only silu, swish, relu, gelu_new, gelu_pytorch_tanh and gelu_fast are supported");
}

DType read_dtype(const JsonFields& fields) {
  const char* key = fields.find("dtype") != nullptr ? "dtype" : "torch_dtype";
  const std::string name = fields.text(key).value_or("float32");
  if (name == "float32") return DType::f32;
  if (name == "float16") return DType::f16;
  if (name == "bfloat16") return DType::bf16;
  fields.refuse(key, "only bfloat16, float16 and float32 are supported");
}

void require_flag(const JsonFields& fields, const char* key, bool supported) {
  if (fields.flag(key).value_or(supported) != supported) {
    fields.refuse(key, fmt::format("only {} is supported", supported));
  }
}

void require_absent(const JsonFields& fields, const char* key) {
  if (fields.find(key) != nullptr) fields.refuse(key, "it is not supported");
}

int read_vocab_size(const JsonFields& fields) {
  return fields.required_integer("vocab_size", 1, max_vocab_size);
}

int even_head_size(const JsonFields& fields, const char* heads_key, const ModelConfig& config) {
  if (config.hidden_size % config.num_heads != 0) {
    fields.refuse(heads_key, fmt::format("it must divide the width, {}", config.hidden_size));
  }
  return config.hidden_size / config.num_heads;
}

float usual_attention_scale(double head_size) {
  return static_cast<float>(1 / std::sqrt(head_size));
}

/// The class defaults of `transformers`. They fill in absent fields only: null means "none".
JsonFields with_defaults(const JsonFields& fields, std::string_view defaults) {
  return fields.with_defaults({defaults, "defaults"});
}

void read_llama_heads(const JsonFields& fields, ModelConfig& config) {
  config.num_heads = fields.required_integer("num_attention_heads", 1, max_count);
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

/// What all the rotary families share.
ModelConfig read_llama_shape(const JsonFields& fields, const WeightNames& names,
                             const char* activation_key = "hidden_act") {
  ModelConfig config;
  config.names = names;
  config.vocab_size = read_vocab_size(fields);
  config.max_positions = fields.required_integer("max_position_embeddings", 1, max_context);
  config.hidden_size = fields.required_integer("hidden_size", 1, max_width);
  config.mlp_size = fields.required_integer("intermediate_size", 1, max_width);
  config.num_layers = fields.required_integer("num_hidden_layers", 1, max_count);
  read_llama_heads(fields, config);
  config.norm_epsilon = static_cast<float>(fields.number("rms_norm_eps", 0, 1).value_or(1e-6));
  config.activation = read_activation(fields, activation_key, "silu");
  config.tied_embeddings = fields.flag("tie_word_embeddings").value_or(false);
  return config;
}

void read_attention_bias(const JsonFields& fields, ModelConfig& config) {
  config.qkv_bias = config.attention_out_bias = fields.flag("attention_bias").value_or(false);
}

int read_window(const JsonFields& fields) {
  return fields.integer("sliding_window", 1, max_context).value_or(0);
}

/// The layers that have the window: those that `layer_types` names, else those that `slides` does.
template <class Rule>
void read_sliding_layers(const JsonFields& fields, const Rule& slides, ModelConfig& config) {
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

ModelConfig read_llama(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({"max_position_embeddings": 2048})");
  ModelConfig config = read_llama_shape(fields, llama_names);
  read_rope(fields, config);
  read_attention_bias(fields, config);
  config.mlp_bias = fields.flag("mlp_bias").value_or(false);
  return config;
}

ModelConfig read_mistral(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096})");
  ModelConfig config = read_llama_shape(fields, llama_names);
  read_rope(fields, config);
  config.attention.window = read_window(fields);
  read_sliding_layers(fields, [](int) { return true; }, config);
  return config;
}

ModelConfig read_qwen_shape(const JsonFields& given, const WeightNames& names) {
  const JsonFields fields = with_defaults(given, R"({
      "max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096})");
  require_absent(fields, "dual_chunk_attention_config");
  ModelConfig config = read_llama_shape(fields, names);
  read_rope(fields, config);
  if (fields.flag("use_sliding_window").value_or(false)) {
    config.attention.window = read_window(fields);
  }
  const int full_layers = fields.integer("max_window_layers", 0, max_count).value_or(28);
  read_sliding_layers(fields, [&](int layer) { return layer >= full_layers; }, config);
  return config;
}

ModelConfig read_qwen2(const JsonFields& fields) {
  ModelConfig config = read_qwen_shape(fields, llama_names);
  config.qkv_bias = true;
  return config;
}

ModelConfig read_qwen3(const JsonFields& fields) {
  ModelConfig config = read_qwen_shape(with_defaults(fields, R"({"head_dim": 128})"), qwen3_names);
  read_attention_bias(fields, config);
  return config;
}

/// Inside a multimodal config, even the sizes are left out when they equal the defaults.
ModelConfig read_gemma3_text(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "head_dim": 256,
      "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
      "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131072,
      "sliding_window": 4096, "tie_word_embeddings": true})");
  require_absent(fields, "attn_logit_softcapping");
  require_absent(fields, "final_logit_softcapping");
  require_flag(fields, "use_bidirectional_attention", false);
  ModelConfig config = read_llama_shape(fields, gemma3_text_names, "hidden_activation");
  read_gemma3_ropes(fields, config);
  read_attention_bias(fields, config);
  config.embedding_scale = static_cast<float>(std::sqrt(config.hidden_size));
  config.norm_weight_offset = 1;
  config.attention = {
      usual_attention_scale(fields.number("query_pre_attn_scalar", 1, max_width).value_or(256)),
      read_window(fields)};
  const int period = fields.integer("sliding_window_pattern", 1, max_count).value_or(6);
  read_sliding_layers(fields, [&](int layer) { return (layer + 1) % period != 0; }, config);
  return config;
}

/// The language model alone. The vision tower is never read.
ModelConfig read_gemma3(const JsonFields& fields) {
  const std::optional<JsonFields> text = fields.object("text_config");
  if (!text) fields.refuse("text_config", "it must describe the language model");
  require_absent(*text, "quantization_config");
  ModelConfig config = read_gemma3_text(*text);
  config.names = gemma3_names;
  config.tied_embeddings = fields.flag("tie_word_embeddings").value_or(true);
  return config;
}

ModelConfig read_phi3(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({"rms_norm_eps": 1e-5,
      "max_position_embeddings": 4096, "original_max_position_embeddings": 4096})");
  ModelConfig config = read_llama_shape(fields, phi3_names);
  read_phi3_rope(fields, config);
  config.attention.window = read_window(fields);
  config.sliding.assign(config.num_layers, true);
  return config;
}

ModelConfig read_gpt2(const JsonFields& fields) {
  require_flag(fields, "scale_attn_by_inverse_layer_idx", false);
  require_flag(fields, "add_cross_attention", false);
  ModelConfig config;
  config.names = gpt2_names;
  config.vocab_size = read_vocab_size(fields);
  config.max_positions = fields.integer("n_positions", 1, max_context).value_or(1024);
  config.hidden_size = fields.required_integer("n_embd", 1, max_width);
  config.mlp_size = fields.integer("n_inner", 1, max_width).value_or(4 * config.hidden_size);
  config.num_layers = fields.required_integer("n_layer", 1, max_count);
  config.num_heads = config.num_kv_heads = fields.required_integer("n_head", 1, max_count);
  config.head_size = even_head_size(fields, "n_head", config);
  if (fields.flag("scale_attn_weights").value_or(true)) {
    config.attention.scale = usual_attention_scale(config.head_size);
  }
  config.norm = NormKind::layer;
  config.norm_epsilon =
      static_cast<float>(fields.number("layer_norm_epsilon", 0, 1).value_or(1e-5));
  config.activation = read_activation(fields, "activation_function", "gelu_new");
  config.qkv_bias = config.attention_out_bias = config.mlp_bias = true;
  config.tied_embeddings = fields.flag("tie_word_embeddings").value_or(true);
  return config;
}

ModelConfig read_opt(const JsonFields& fields) {
  require_flag(fields, "do_layer_norm_before", true);
  require_flag(fields, "_remove_final_layer_norm", false);
  require_flag(fields, "layer_norm_elementwise_affine", true);
  ModelConfig config;
  config.names = opt_names;
  config.vocab_size = read_vocab_size(fields);
  config.max_positions = fields.integer("max_position_embeddings", 1, max_context).value_or(2048);
  config.position_offset = 2;
  config.hidden_size = fields.required_integer("hidden_size", 1, max_width);
  if (fields.integer("word_embed_proj_dim", 1, max_width).value_or(config.hidden_size) !=
      config.hidden_size) {
    fields.refuse("word_embed_proj_dim",
                  fmt::format("only the hidden_size, {}, is supported", config.hidden_size));
  }
  config.mlp_size = fields.required_integer("ffn_dim", 1, max_width);
  config.num_layers = fields.required_integer("num_hidden_layers", 1, max_count);
  config.num_heads = config.num_kv_heads =
      fields.required_integer("num_attention_heads", 1, max_count);
  config.head_size = even_head_size(fields, "num_attention_heads", config);
  config.attention.scale = usual_attention_scale(config.head_size);
  config.norm = NormKind::layer;
  config.norm_epsilon = 1e-5F;
  config.activation = read_activation(fields, "activation_function", "relu");
  config.qkv_bias = config.attention_out_bias = config.mlp_bias =
      fields.flag("enable_bias").value_or(true);
  config.tied_embeddings = fields.flag("tie_word_embeddings").value_or(true);
  return config;
}

struct Family {
  std::string_view model_type;
  ModelConfig (*read)(const JsonFields&);
};

constexpr std::array families{
    Family{"gemma3", read_gemma3},     Family{"gemma3_text", read_gemma3_text},
    Family{"gpt2", read_gpt2},         Family{"llama", read_llama},
    Family{"ministral", read_mistral}, Family{"mistral", read_mistral},
    Family{"opt", read_opt},           Family{"phi3", read_phi3},
    Family{"qwen2", read_qwen2},       Family{"qwen3", read_qwen3},
};

const Family& find_family(const JsonFields& fields) {
  const std::string model_type = fields.text("model_type").value_or("");
  std::vector<std::string_view> supported;
  for (const Family& family : families) {
    if (family.model_type == model_type) return family;
    supported.push_back(family.model_type);
  }
  fields.refuse("model_type",
                fmt::format("the supported types are {}", fmt::join(supported, ", ")));
}

/// A classifier shares its family's layers, so it would load, and then generate nonsense.
void require_text_generator(const JsonFields& fields) {
  require_flag(fields, "is_causal", true);
  for (const std::string& name : fields.texts("architectures")) {
    if (!name.ends_with("ForCausalLM") && !name.ends_with("ForConditionalGeneration") &&
        !name.ends_with("Model")) {
      fields.refuse("architectures", "only causal language models are supported");
    }
  }
}

}  // namespace

ModelConfig parse_model_config(std::string_view config_json) {
  const JsonFields fields(config_json, "config.json");
  const Family& family = find_family(fields);
  require_text_generator(fields);
  if (fields.find("quantization_config") != nullptr) {
    fields.refuse("quantization_config",
                  "only bfloat16, float16 and float32 weights are supported");
  }
  ModelConfig config = family.read(fields);
  config.family = family.model_type;
  config.sliding.resize(config.num_layers);
  config.dtype = read_dtype(fields);
  return config;
}

}  // namespace troupe
