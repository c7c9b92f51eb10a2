// Qwen3-Next and Qwen3.5, with its later kin: delta nets, and attention in every few layers.
#include <functional>

#include <fmt/core.h>

#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/families.hpp"
#include "model/families/qwen.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {
namespace {

JsonFields with_hybrid_qwen_defaults(const JsonFields& given, std::string_view own) {
  return with_defaults(with_defaults(given, own), R"({
      "vocab_size": 248320, "hidden_size": 2048, "num_attention_heads": 16,
      "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768,
      "hidden_act": "silu", "rms_norm_eps": 1e-6, "partial_rotary_factor": 0.25,
      "full_attention_interval": 4, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
      "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32,
      "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512,
      "norm_topk_prob": true})");
}

DeltaNetSpec read_delta_net(const JsonFields& fields, bool is_fused) {
  require_text(fields, "hidden_act", {"silu", "swish"});
  require_text(fields, "output_gate_type", {"silu", "swish"});
  const ScanShape shape{ScanKind::delta_rule, read_count(fields, "linear_num_key_heads"),
                        read_count(fields, "linear_num_value_heads"),
                        read_count(fields, "linear_key_head_dim"),
                        read_count(fields, "linear_value_head_dim")};
  if (shape.num_heads % shape.num_key_heads != 0) {
    fields.refuse("linear_num_key_heads",
                  fmt::format("it must divide linear_num_value_heads, {}", shape.num_heads));
  }
  return {shape, read_taps(fields, "linear_conv_kernel_dim"), is_fused};
}

ExpertsSpec read_experts_with_shared(const JsonFields& fields) {
  ExpertsSpec experts = read_qwen_experts(fields);
  experts.shared = read_mlp(fields, "shared_expert_intermediate_size");
  experts.shared->names = {"mlp.shared_expert.gate_proj", "mlp.shared_expert.up_proj",
                           "mlp.shared_expert.down_proj"};
  experts.shared_gate = "mlp.shared_expert_gate";
  return experts;
}

ModelConfig read_hybrid_qwen(const JsonFields& fields, bool is_fused,
                             const std::function<LayerSpec(int layer)>& feed_forward) {
  require_flag(fields, "attn_output_gate", true);
  require_flag(fields, "use_sliding_window", false);
  require_absent(fields, "dual_chunk_attention_config");
  Decoder decoder = Decoder::read_rotary(fields);
  decoder.config.norm_weight_offset = 1;
  AttentionSpec& attention = decoder.attention;
  add_head_norms(attention);
  read_attention_bias(fields, attention);
  attention.gates_output = true;
  attention.rope =
      add_rope(fields, {.head_size = attention.head_size, .may_be_partial = true}, decoder.config);
  const LayerSpec delta_net = read_delta_net(fields, is_fused);
  const std::vector<bool> is_linear = read_layer_types(
      fields, "layer_types", decoder.config.num_layers, "full_attention", "linear_attention",
      [&](int layer) { return (layer + 1) % read_count(fields, "full_attention_interval") != 0; });
  for (int layer = 0; layer < decoder.config.num_layers; ++layer)
    decoder.add_layer(layer, is_linear[layer] ? delta_net : attention, feed_forward(layer));
  return decoder.config;
}

}  // namespace

ModelConfig read_qwen3_5_text(const JsonFields& given) {
  const JsonFields fields = with_hybrid_qwen_defaults(given, R"({
      "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 32,
      "num_key_value_heads": 4})");
  return read_hybrid_qwen(fields, /*is_fused=*/false, [&](int) { return read_mlp(fields); });
}

ModelConfig read_qwen3_5_moe_text(const JsonFields& given) {
  const JsonFields fields = with_hybrid_qwen_defaults(
      given, R"({"num_hidden_layers": 40, "num_experts": 256, "num_experts_per_tok": 8})");
  require_flag(fields, "norm_topk_prob", true);
  return read_hybrid_qwen(fields, /*is_fused=*/false,
                          [&](int) { return read_experts_with_shared(fields); });
}

ModelConfig read_qwen3_next(const JsonFields& given) {
  const JsonFields fields = with_hybrid_qwen_defaults(given, R"({
      "vocab_size": 151936, "intermediate_size": 5632, "num_hidden_layers": 48,
      "num_experts": 512, "num_experts_per_tok": 10})");
  return read_hybrid_qwen(fields, /*is_fused=*/true, [&](int layer) {
    return is_dense_qwen_layer(fields, layer) ? LayerSpec(read_mlp(fields))
                                              : read_experts_with_shared(fields);
  });
}

}  // namespace troupe
