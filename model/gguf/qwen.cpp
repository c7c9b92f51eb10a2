// Qwen2, Qwen3 and Qwen3.5, with their mixtures.
#include "model/gguf/architectures.hpp"

namespace troupe::gguf {
namespace {

void add_qwen_experts(Translation& model) {
  add_experts(model, "mlp.gate");
  model.config["moe_intermediate_size"] = model.keys.count("expert_feed_forward_length");
  model.config["norm_topk_prob"] = true;
}

void add_delta_nets(Translation& model) {
  Hyperparameters& keys = model.keys;
  const int num_key_heads = keys.count("ssm.group_count");
  const int num_heads = keys.count("ssm.time_step_rank");
  const int key_size = keys.count("ssm.state_size");
  const int value_size = keys.count("ssm.inner_size") / num_heads;
  if (value_size == 0) keys.refuse("ssm.inner_size", "it must be a multiple of ssm.time_step_rank");
  model.config.insert({{"linear_num_key_heads", num_key_heads},
                       {"linear_num_value_heads", num_heads},
                       {"linear_key_head_dim", key_size},
                       {"linear_value_head_dim", value_size},
                       {"linear_conv_kernel_dim", keys.count("ssm.conv_kernel")}});

  // The file has the first value head of every key head, then the second of each, and so on.
  const Reordering heads{num_key_heads, num_heads / num_key_heads};
  const Reordering values{heads.outer, heads.inner, value_size};
  const Reordering channels{heads.outer, heads.inner, value_size, 2 * heads.outer * key_size};
  model.rules.insert({{"blk.attn_qkv", {"linear_attn.in_proj_qkv", channels}},
                      {"blk.attn_gate", {"linear_attn.in_proj_z", values}},
                      {"blk.ssm_alpha", {"linear_attn.in_proj_a", heads}},
                      {"blk.ssm_beta", {"linear_attn.in_proj_b", heads}},
                      {"blk.ssm_conv1d", {"linear_attn.conv1d", channels}},
                      {"blk.ssm_a", {"linear_attn.A_log", heads, {}, StoredAs::minus_exp}},
                      {"blk.ssm_dt.bias", {"linear_attn.dt_bias", heads}},
                      {"blk.ssm_norm", {"linear_attn.norm"}},
                      {"blk.ssm_out", {"linear_attn.out_proj", {}, values}}});

  // The tensors show which layers they are.
  keys.ignore("full_attention_interval");
  keys.ignore("attention.recurrent_layers");
  boost::json::array types;
  for (int layer = 0; layer < model.size("num_hidden_layers"); ++layer)
    types.emplace_back(model.layer_has(layer, "ssm_a") ? "linear_attention" : "full_attention");
  model.config["layer_types"] = std::move(types);
}

}  // namespace

void translate_qwen2(Translation& model) {
  add_layer_sizes(model);
  add_whole_rope(model);
  model.config["model_type"] = "qwen2";
}

void translate_qwen3(Translation& model) {
  translate_qwen2(model);
  model.config["model_type"] = "qwen3";
}

void translate_qwen3_moe(Translation& model) {
  translate_qwen2(model);
  add_qwen_experts(model);
  model.config["model_type"] = "qwen3_moe";
}

void translate_qwen3_5(Translation& model) {
  add_layer_sizes(model);
  for (auto& [name, rule] : model.rules) {
    if (name.ends_with("norm")) rule.stored_as = StoredAs::plus_one;
  }
  add_delta_nets(model);  // Whose own norm is stored as it is.
  const int head_size = model.size("head_dim");
  const int turned = model.keys.count_or("rope.dimension_count", head_size);
  if (turned > head_size) model.keys.refuse("rope.dimension_count", "a head is not that large");
  // The width is worked out again by rounding down.
  model.config["partial_rotary_factor"] = turned == head_size ? 1 : (turned + 0.5) / head_size;
  model.config["rope_parameters"] = read_rope(model);
  model.keys.ignore("rope.dimension_sections");  // For text, every axis holds the position.
  model.config["model_type"] = "qwen3_5_text";
}

void translate_qwen3_5_moe(Translation& model) {
  translate_qwen3_5(model);
  add_qwen_experts(model);
  model.config["shared_expert_intermediate_size"] =
      model.keys.count("expert_shared_feed_forward_length");
  model.rules.insert({{"blk.ffn_gate_inp_shexp", {"mlp.shared_expert_gate"}},
                      {"blk.ffn_gate_shexp", {"mlp.shared_expert.gate_proj"}},
                      {"blk.ffn_up_shexp", {"mlp.shared_expert.up_proj"}},
                      {"blk.ffn_down_shexp", {"mlp.shared_expert.down_proj"}}});
  model.config["model_type"] = "qwen3_5_moe_text";
}

}  // namespace troupe::gguf
