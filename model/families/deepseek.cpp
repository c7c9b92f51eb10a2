// DeepSeek-V3, which Kimi K2 is too, and GLM-4.7-Flash: latent attention and experts.
#include <fmt/core.h>

#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/expert_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {
namespace {

JsonFields with_deepseek_defaults(const JsonFields& given) {
  return with_defaults(given, R"({
      "vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432,
      "num_hidden_layers": 61, "num_attention_heads": 128, "max_position_embeddings": 4096,
      "hidden_act": "silu", "rms_norm_eps": 1e-6, "kv_lora_rank": 512, "q_lora_rank": 1536,
      "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128, "rope_interleave": true,
      "moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1,
      "num_experts_per_tok": 8, "n_group": 8, "topk_group": 4, "routed_scaling_factor": 2.5,
      "norm_topk_prob": true, "first_k_dense_replace": 3, "num_nextn_predict_layers": 1})");
}

LatentAttentionSpec read_latent_attention(const JsonFields& fields, ModelConfig& config) {
  LatentAttentionSpec spec{
      .num_heads = read_count(fields, "num_attention_heads"),
      .query_rank = fields.integer("q_lora_rank", 1, max_width).value_or(0),
      .latent_rank = read_count(fields, "kv_lora_rank"),
      .plain_size = read_count(fields, "qk_nope_head_dim"),
      .rope_size = read_count(fields, "qk_rope_head_dim"),
      .value_size = read_count(fields, "v_head_dim"),
      .norm_epsilon = 1e-6F,  // As in `transformers`, whatever the config says.
      .rotates_neighbours = read_flag(fields, "rope_interleave"),
      .has_bias = read_flag(fields, "attention_bias")};
  if (spec.rope_size % 2 != 0) fields.refuse("qk_rope_head_dim", "it must be even");
  spec.rope = add_rope(fields, {spec.rope_size}, config);
  spec.scale = static_cast<float>(usual_attention_scale(spec.plain_size + spec.rope_size) *
                                  read_yarn_sharpening(fields));
  return spec;
}

ExpertsSpec read_deepseek_experts(const JsonFields& fields) {
  MlpSpec mlp = read_mlp(fields, "moe_intermediate_size");
  ExpertsSpec experts{read_grouped_routed(fields, mlp)};
  mlp.size *= fields.integer("n_shared_experts", 0, 64).value_or(0);
  mlp.names = {"mlp.shared_experts.gate_proj", "mlp.shared_experts.up_proj",
               "mlp.shared_experts.down_proj"};
  if (mlp.size > 0) experts.shared = mlp;
  return experts;
}

}  // namespace

ModelConfig read_deepseek_v3(const JsonFields& given) {
  const JsonFields fields = with_deepseek_defaults(given);
  require_absent(fields, "index_topk");
  if (fields.integer("moe_layer_freq", 1, max_count).value_or(1) != 1)
    fields.refuse("moe_layer_freq", "only 1 is supported");
  Decoder decoder{read_model_sizes(fields)};
  ModelConfig& config = decoder.config;
  config.norm_epsilon = read_epsilon(fields, "rms_norm_eps");
  const LatentAttentionSpec attention = read_latent_attention(fields, config);
  const std::vector<bool> is_dense = read_layer_types(
      fields, "mlp_layer_types", config.num_layers, "sparse", "dense", [&](int layer) {
        return layer < fields.required_integer("first_k_dense_replace", 0, max_count);
      });
  for (int layer = 0; layer < config.num_layers; ++layer) {
    decoder.add_layer(
        layer, attention,
        is_dense[layer] ? LayerSpec(read_mlp(fields)) : read_deepseek_experts(fields));
  }
  // The layers that predict further tokens are stored after the last.
  const char* key = either(fields, "num_mtp_layers", "num_nextn_predict_layers");
  for (int extra = fields.integer(key, 0, max_count).value_or(0); extra > 0; --extra)
    config.names.unused.push_back(fmt::format("{}.", config.num_layers + extra - 1));
  return config;
}

ModelConfig read_glm4_moe_lite(const JsonFields& given) {
  return read_deepseek_v3(with_defaults(given, R"({
      "vocab_size": 154880, "hidden_size": 2048, "intermediate_size": 10240,
      "num_hidden_layers": 47, "num_attention_heads": 20, "max_position_embeddings": 202752,
      "rms_norm_eps": 1e-5, "q_lora_rank": 768, "qk_nope_head_dim": 192, "v_head_dim": 256,
      "moe_intermediate_size": 1536, "n_routed_experts": 64, "num_experts_per_tok": 4,
      "n_group": 1, "topk_group": 1, "routed_scaling_factor": 1.8, "first_k_dense_replace": 1})"));
}

}  // namespace troupe
