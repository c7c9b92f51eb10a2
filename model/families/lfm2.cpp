// LFM2 and its mixture: short convolutions, and attention in some layers.
#include <algorithm>

#include "core/support/arithmetic.hpp"
#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/expert_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {
namespace {

constexpr MlpNames lfm2_mlp_names{"feed_forward.w1", "feed_forward.w3", "feed_forward.w2"};

JsonFields with_lfm2_defaults(const JsonFields& given, std::string_view own) {
  return with_defaults(with_defaults(given, own), R"({
      "vocab_size": 65536, "num_hidden_layers": 32, "num_attention_heads": 32,
      "num_key_value_heads": 8, "max_position_embeddings": 128000, "norm_eps": 1e-5,
      "conv_L_cache": 3, "tie_word_embeddings": true})");
}

/// The config gives the size of an MLP with no gate, and the rule that makes it this one's.
int read_adjusted_size(const JsonFields& fields) {
  const int given = read_width(fields, either(fields, "block_ff_dim", "intermediate_size"));
  if (!read_flag(fields, "block_auto_adjust_ff_dim")) return given;
  const int size = std::max(2 * given / 3, 1);
  const std::optional<double> factor = fields.number("block_ffn_dim_multiplier", 0, 16);
  if (!factor) return size;
  return round_up(std::max(static_cast<int>(*factor * size), 1),
                  read_width(fields, "block_multiple_of"));
}

/// The first `num_dense` layers have `mlp`, and the others `later`.
ModelConfig stack_lfm2(const JsonFields& fields, const MlpSpec& mlp, int num_dense,
                       const LayerSpec& later) {
  Decoder decoder = Decoder::read_rotary(fields, "norm_eps");
  ModelConfig& config = decoder.config;
  config.names.final_norm = "embedding_norm";
  config.tied_embeddings = fields.flag("tie_embedding").value_or(config.tied_embeddings);
  decoder.norms = {"operator_norm", "ffn_norm"};
  AttentionSpec& attention = decoder.attention;
  attention.names = {.query_norm = "self_attn.q_layernorm",
                     .key_norm = "self_attn.k_layernorm",
                     .out = "self_attn.out_proj"};
  attention.rope = add_rope(fields, {attention.head_size, 1e6}, config);
  const LayerSpec convolution =
      ShortConvolutionSpec{read_taps(fields, "conv_L_cache"), read_flag(fields, "conv_bias")};
  const std::vector<bool> convolves = read_layer_types(
      fields, "layer_types", config.num_layers, "full_attention", "conv", [&](int layer) {
        return fields.find("full_attn_idxs") != nullptr &&
               std::ranges::count(fields.integers("full_attn_idxs", 0, max_count), layer) == 0;
      });
  for (int layer = 0; layer < config.num_layers; ++layer) {
    decoder.add_layer(layer, convolves[layer] ? convolution : attention,
                      layer < num_dense ? mlp : later);
  }
  return config;
}

}  // namespace

ModelConfig read_lfm2(const JsonFields& given) {
  const JsonFields fields = with_lfm2_defaults(given, R"({
      "hidden_size": 2560, "intermediate_size": 12288, "block_auto_adjust_ff_dim": true,
      "block_ffn_dim_multiplier": 1, "block_multiple_of": 256})");
  const MlpSpec mlp{lfm2_mlp_names, read_adjusted_size(fields)};
  return stack_lfm2(fields, mlp, 0, mlp);
}

ModelConfig read_lfm2_moe(const JsonFields& given) {
  const JsonFields fields = with_lfm2_defaults(given, R"({
      "hidden_size": 2048, "intermediate_size": 7168, "moe_intermediate_size": 1792,
      "num_dense_layers": 2, "num_experts": 32, "num_experts_per_tok": 4, "use_expert_bias": true,
      "routed_scaling_factor": 1, "norm_topk_prob": true})");
  RoutedSpec routed =
      read_routed(fields, {.size = read_width(fields, "moe_intermediate_size")}, "num_experts");
  routed.names = {.modules = {"feed_forward.", "feed_forward."},
                  .merit_bias = read_flag(fields, "use_expert_bias") ? "expert_bias" : "",
                  .each = {"w1", "w3", "w2"}};
  routed.rule.score = RoutingRule::Score::sigmoid;
  routed.rule.renormalizes = read_flag(fields, "norm_topk_prob");
  routed.rule.sum_epsilon = 1e-6F;
  routed.scale = read_routed_scale(fields);
  return stack_lfm2(fields, {lfm2_mlp_names, read_width(fields, "intermediate_size")},
                    fields.required_integer("num_dense_layers", 0, max_count), ExpertsSpec{routed});
}

}  // namespace troupe
