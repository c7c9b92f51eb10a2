// Gemma 3 and Gemma 4.
#include <algorithm>
#include <string>

#include "core/error.hpp"
#include "model/gguf/architectures.hpp"

namespace troupe::gguf {
namespace {

/// The key holds a flag for each layer, or the period of the layers that see everything.
std::vector<bool> read_sliding_layers(Translation& model) {
  constexpr const char* key = "attention.sliding_window_pattern";
  const int num_layers = model.size("num_hidden_layers");
  const boost::json::value* pattern = model.keys.find(key);
  std::vector<bool> slides;
  if (pattern == nullptr || !pattern->is_array()) {
    const int period = model.keys.count_or(key, 6);
    for (int layer = 0; layer < num_layers; ++layer) slides.push_back((layer + 1) % period != 0);
    return slides;
  }
  for (const boost::json::value& flag : pattern->get_array())
    slides.push_back(flag == true || flag == 1);
  if (std::ssize(slides) != num_layers) model.keys.refuse(key, "it must list every layer");
  return slides;
}

/// Returns which layers slide.
std::vector<bool> add_gemma_layers(Translation& model, const boost::json::object& full_rope) {
  model.keys.require("rope.dimension_count", model.size("head_dim"));
  model.rules["blk.ffn_norm"] = {"pre_feedforward_layernorm"};
  model.rules["blk.post_ffw_norm"] = {"post_feedforward_layernorm"};
  const boost::json::object sliding_rope{
      {"rope_theta", model.keys.number("rope.freq_base_swa").value_or(1e4)}};
  model.config["rope_parameters"] =
      boost::json::object{{"full_attention", full_rope}, {"sliding_attention", sliding_rope}};
  model.config["sliding_window"] = model.keys.count("attention.sliding_window");
  std::vector<bool> slides = read_sliding_layers(model);
  boost::json::array& types = model.config["layer_types"].emplace_array();
  for (const bool is_sliding : slides)
    types.emplace_back(is_sliding ? "sliding_attention" : "full_attention");
  return slides;
}

/// The pairs that do not turn have a divisor that is all but infinite.
boost::json::object read_proportional_rope(Translation& model) {
  boost::json::object rope = read_rope(model, 1e6);
  const std::vector<float> divisors = take_rope_divisors(model);
  if (divisors.empty()) return rope;
  if (rope.contains("factor"))
    model.keys.refuse("rope.scaling.factor", "it is not supported beside the tensor rope_freqs");
  const auto rest = std::ranges::find_if(divisors, [](float divisor) { return divisor != 1; });
  if (std::any_of(rest, divisors.end(), [](float divisor) { return divisor < 1e20F; })) {
    throw SetupError(model.header.find("rope_freqs.weight")->file->path().string() +
                     ": in gemma4, rope_freqs must hold ones and then values above 1e20");
  }
  // The number of pairs is worked out again by rounding down.
  const double turning = static_cast<double>(rest - divisors.begin()) + 0.5;
  rope["partial_rotary_factor"] = std::min(turning / static_cast<double>(divisors.size()), 1.0);
  rope["rope_type"] = "proportional";
  return rope;
}

void add_gemma4_heads(Translation& model, const std::vector<bool>& slides) {
  Hyperparameters& keys = model.keys;
  const int num_layers = model.size("num_hidden_layers");
  const int full_size = model.size("head_dim");
  const int sliding_size = keys.count_or("attention.key_length_swa", full_size);
  keys.require("attention.value_length_swa", sliding_size);
  keys.require("rope.dimension_count_swa", sliding_size);
  const std::vector<int> kv_heads = keys.counts_by_layer("attention.head_count_kv", num_layers);
  boost::json::object by_layer;
  bool keys_are_values = false;
  for (int layer = 0; layer < num_layers; ++layer) {
    by_layer[std::to_string(layer)] =
        boost::json::object{{"head_dim", slides[layer] ? sliding_size : full_size},
                            {"num_key_value_heads", kv_heads[layer]}};
    keys_are_values |=
        model.layer_has(layer, "attn_k.weight") && !model.layer_has(layer, "attn_v.weight");
  }
  model.config.insert({{"num_key_value_heads", kv_heads.front()},
                       {"attention_k_eq_v", keys_are_values},
                       {"num_kv_shared_layers", keys.count_or("attention.shared_kv_layers", 0)}});
  model.config["per_layer_config"] = std::move(by_layer);
}

void add_layer_inputs(Translation& model) {
  model.config["hidden_size_per_layer_input"] =
      model.keys.count_or("embedding_length_per_layer_input", 0);
  if (const TensorInfo* table = model.header.find("per_layer_token_embd.weight"))
    model.config["vocab_size_per_layer_input"] = table->shape.front();
  model.rules.insert({{"per_layer_token_embd", {"model.embed_tokens_per_layer"}},
                      {"per_layer_model_proj", {"model.per_layer_model_projection"}},
                      {"per_layer_proj_norm", {"model.per_layer_projection_norm"}},
                      {"blk.inp_gate", {"per_layer_input_gate"}},
                      {"blk.proj", {"per_layer_projection"}},
                      {"blk.post_norm", {"post_per_layer_input_norm"}}});
}

void add_gemma4_experts(Translation& model) {
  const int size = model.keys.count_or("expert_feed_forward_length", 0);
  if (model.keys.count_or("expert_count", 0) == 0) return;
  add_experts(model, "router.proj",
              {"experts.{}.gate_proj", "experts.{}.up_proj", "experts.{}.down_proj"});
  model.config.insert({{"enable_moe_block", true},
                       {"moe_intermediate_size", size},
                       {"top_k_experts", model.size("num_experts_per_tok")}});
  model.rules.insert({{"blk.ffn_gate_inp.scale", {"router.scale"}},
                      {"blk.ffn_down_exps.scale", {"router.per_expert_scale"}},
                      {"blk.pre_ffw_norm_2", {"pre_feedforward_layernorm_2"}},
                      {"blk.post_ffw_norm_1", {"post_feedforward_layernorm_1"}},
                      {"blk.post_ffw_norm_2", {"post_feedforward_layernorm_2"}}});
}

}  // namespace

void translate_gemma3(Translation& model) {
  add_layer_sizes(model);
  add_gemma_layers(model, read_rope(model, 1e6));
  for (auto& [name, rule] : model.rules) {
    if (name.ends_with("norm")) rule.stored_as = StoredAs::plus_one;
  }
  // The file has no key for this. It is the head's size in all but the 27B, which has 62 layers.
  model.config["query_pre_attn_scalar"] =
      model.size("num_hidden_layers") == 62
          ? model.size("hidden_size") / model.size("num_attention_heads")
          : model.size("head_dim");
  model.config["model_type"] = "gemma3_text";
}

void translate_gemma4(Translation& model) {
  add_gemma4_heads(model, add_gemma_layers(model, read_proportional_rope(model)));
  const std::vector<int> sizes =
      model.keys.counts_by_layer("feed_forward_length", model.size("num_hidden_layers"));
  model.config["intermediate_size"] = sizes.front();
  model.config["use_double_wide_mlp"] = sizes.back() != sizes.front();
  if (const auto cap = model.keys.number("final_logit_softcapping"))
    model.config["final_logit_softcapping"] = *cap;
  model.rules["blk.layer_output_scale.weight"] = {"layer_scalar"};
  add_layer_inputs(model);
  add_gemma4_experts(model);
  model.config["model_type"] = "gemma4_text";
}

}  // namespace troupe::gguf
