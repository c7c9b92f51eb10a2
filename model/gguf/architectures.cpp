#include "model/gguf/architectures.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace troupe::gguf {
namespace {

struct Architecture {
  std::string_view name;
  void (*translate)(Translation&);
};

constexpr std::array architectures{
    Architecture{"gemma3", translate_gemma3},         Architecture{"gemma4", translate_gemma4},
    Architecture{"gpt-oss", translate_gpt_oss},       Architecture{"llama", translate_llama},
    Architecture{"mistral3", translate_mistral3},     Architecture{"qwen2", translate_qwen2},
    Architecture{"qwen3", translate_qwen3},           Architecture{"qwen35", translate_qwen3_5},
    Architecture{"qwen35moe", translate_qwen3_5_moe}, Architecture{"qwen3moe", translate_qwen3_moe},
};

const Architecture& find_architecture(const JsonFields& metadata) {
  if (metadata.text("general.type").value_or("model") != "model")
    metadata.refuse("general.type", "only a whole language model can be served");
  const std::string name = metadata.text("general.architecture").value_or("");
  const auto* found = std::ranges::find(architectures, name, &Architecture::name);
  if (found != architectures.end()) return *found;
  std::vector<std::string_view> names;
  names.reserve(architectures.size());
  for (const Architecture& architecture : architectures) names.push_back(architecture.name);
  metadata.refuse("general.architecture",
                  fmt::format("the supported ones are {}", fmt::join(names, ", ")));
}

TensorRules plain_rules() {
  return {{"token_embd", {"model.embed_tokens"}},
          {"output_norm", {"model.norm"}},
          {"output", {"lm_head"}},
          {"blk.attn_norm", {"input_layernorm"}},
          {"blk.attn_q", {"self_attn.q_proj"}},
          {"blk.attn_k", {"self_attn.k_proj"}},
          {"blk.attn_v", {"self_attn.v_proj"}},
          {"blk.attn_q_norm", {"self_attn.q_norm"}},
          {"blk.attn_k_norm", {"self_attn.k_norm"}},
          {"blk.attn_output", {"self_attn.o_proj"}},
          {"blk.ffn_norm", {"post_attention_layernorm"}},
          {"blk.post_attention_norm", {"post_attention_layernorm"}},
          {"blk.ffn_gate", {"mlp.gate_proj"}},
          {"blk.ffn_up", {"mlp.up_proj"}},
          {"blk.ffn_down", {"mlp.down_proj"}}};
}

/// The blocks that only draft tokens come after the model's own.
int count_layers(Translation& model) {
  constexpr int max_blocks = 1 << 12;
  const int num_blocks = model.keys.count("block_count");
  if (num_blocks > max_blocks)
    model.keys.refuse("block_count", fmt::format("the limit is {}", max_blocks));
  const int num_layers = num_blocks - model.keys.count_or("nextn_predict_layers", 0);
  if (num_layers < 1) model.keys.refuse("nextn_predict_layers", "that leaves no layer");
  for (int block = num_layers; block < num_blocks; ++block)
    model.left_out.push_back(fmt::format("blk.{}.", block));
  return num_layers;
}

/// A file that has only a vocabulary can still give a tokenizer.
std::int64_t count_tokens(const Header& header) {
  if (const TensorInfo* table = header.find("token_embd.weight")) return table->shape.front();
  const boost::json::value* tokens = header.metadata.find("tokenizer.ggml.tokens");
  return tokens != nullptr && tokens->is_array() ? std::ssize(tokens->get_array()) : 0;
}

/// What a GPU computes in, unless it is told.
std::string_view usual_dtype(const Header& header) {
  const auto is_narrower = [](const TensorInfo& tensor) {
    return tensor.type->dtype != DType::f32 && tensor.type->dtype != DType::f16;
  };
  const auto is_f16 = [](const TensorInfo& tensor) { return tensor.type->dtype == DType::f16; };
  if (std::ranges::any_of(header.tensors, is_narrower)) return "bfloat16";
  return std::ranges::any_of(header.tensors, is_f16) ? "float16" : "float32";
}

void add_model_sizes(Translation& model) {
  Hyperparameters& keys = model.keys;
  const int width = keys.count("embedding_length");
  const int num_heads = keys.count("attention.head_count");
  const int head_size = keys.count_or("attention.key_length", width / num_heads);
  keys.require("attention.value_length", head_size);
  constexpr const char* epsilon_key = "attention.layer_norm_rms_epsilon";
  if (keys.find(epsilon_key) == nullptr) keys.refuse(epsilon_key, "the model needs it");
  if (const auto* causal = keys.find("attention.causal"); causal != nullptr && *causal != true)
    keys.refuse("attention.causal", "only causal language models are supported");
  keys.ignore("vocab_size");
  model.config = {{"vocab_size", count_tokens(model.header)},
                  {"max_position_embeddings", keys.count("context_length")},
                  {"hidden_size", width},
                  {"num_hidden_layers", count_layers(model)},
                  {"num_attention_heads", num_heads},
                  {"head_dim", head_size},
                  {"rms_norm_eps", keys.number(epsilon_key).value_or(0)},
                  {"attention_bias", model.layer_has(0, "attn_q.bias")},
                  {"tie_word_embeddings", model.header.find("output.weight") == nullptr},
                  {"dtype", usual_dtype(model.header)}};
}

}  // namespace

Translation translate(const Header& header) {
  const Architecture& architecture = find_architecture(header.metadata);
  Translation model{header, {header.metadata, architecture.name}, {}, plain_rules()};
  add_model_sizes(model);
  architecture.translate(model);
  model.keys.require_all_read();
  return model;
}

void add_layer_sizes(Translation& model) {
  model.config["num_key_value_heads"] =
      model.keys.count_or("attention.head_count_kv", model.size("num_attention_heads"));
  // A mixture with no dense layer may lack it.
  if (const int size = model.keys.count_or("feed_forward_length", 0); size > 0)
    model.config["intermediate_size"] = size;
}

void add_experts(Translation& model, std::string_view router,
                 const std::array<std::string_view, 3>& names) {
  model.config["num_experts"] = model.keys.count("expert_count");
  model.config["num_experts_per_tok"] = model.keys.count("expert_used_count");
  const auto& [gate, up, down] = names;
  model.rules["blk.ffn_gate_inp"] = {router};
  model.rules["blk.ffn_gate_exps"] = {gate};
  model.rules["blk.ffn_up_exps"] = {up};
  model.rules["blk.ffn_gate_up_exps"] = {.name = gate, .second_half = up};
  model.rules["blk.ffn_down_exps"] = {down};
}

}  // namespace troupe::gguf
