// Nemotron-H. Each layer is one of Mamba-2, attention with no rope, an MLP and a mixture.
#include <cmath>
#include <map>
#include <string>

#include <fmt/core.h>

#include "core/support/json.hpp"
#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/expert_fields.hpp"
#include "model/families/families.hpp"

namespace troupe {
namespace {

/// A letter for each layer, from either way of listing them.
std::string read_layer_pattern(const JsonFields& fields) {
  const char* key = either(fields, "layer_types", "layers_block_type");
  std::string pattern;
  if (fields.find(key) == nullptr) {
    key = "hybrid_override_pattern";
    pattern = fields.text(key).value_or("ME*-");
  } else {
    const std::map<std::string, char> letters{{"mamba", 'M'},     {"linear_attention", 'M'},
                                              {"attention", '*'}, {"full_attention", '*'},
                                              {"moe", 'E'},       {"mlp", '-'}};
    for (const std::string& type : fields.texts(key))
      pattern += letters.contains(type) ? letters.at(type) : '?';
  }
  if (pattern.empty() || pattern.size() > max_count ||
      pattern.find_first_not_of("ME*-") != std::string::npos) {
    fields.refuse(key,
                  "only layers of Mamba (M), attention (*), experts (E) and MLP (-) are supported");
  }
  return pattern;
}

/// JSON lacks infinity, so it is written bare, as text, as an object, or as a huge number.
void require_free_time_step(const JsonFields& fields) {
  const char* key = either(fields, "mamba_dt_limit", "time_step_limit");
  const boost::json::value* value = fields.find(key);
  if (value == nullptr) return;
  const boost::json::array* limits = value->if_array();
  const auto is_zero = [](const auto& x) {
    return x.is_number() && x.template to_number<double>() == 0;
  };
  const auto is_infinite = [](const auto& x) {
    if (x.is_double()) return !std::isfinite(x.get_double()) || x.get_double() >= 1e20;
    return x == "Infinity" || x == parse_json(R"({"__float__": "Infinity"})");
  };
  if (limits == nullptr || limits->size() != 2 || !is_zero(limits->front()) ||
      !is_infinite(limits->back())) {
    fields.refuse(key, "only 0 to infinity is supported");
  }
}

MambaSpec read_mamba(const JsonFields& fields) {
  require_text(fields, "mamba_hidden_act", {"silu", "swish"});
  require_free_time_step(fields);
  const char* groups_key = either(fields, "mamba_n_groups", "n_groups");
  const ScanShape shape{ScanKind::selective, read_count(fields, groups_key),
                        read_count(fields, "mamba_num_heads"), read_count(fields, "ssm_state_size"),
                        read_count(fields, "mamba_head_dim")};
  if (shape.num_heads % shape.num_key_heads != 0)
    fields.refuse(groups_key, fmt::format("it must divide mamba_num_heads, {}", shape.num_heads));
  return {shape, read_taps(fields, either(fields, "mamba_d_conv", "conv_kernel")),
          read_flag(fields, "use_bias"),
          read_flag(fields, either(fields, "mamba_conv_bias", "use_conv_bias"))};
}

MlpSpec read_ungated_mlp(const JsonFields& fields, const char* size_key, std::string_view up,
                         std::string_view down) {
  MlpSpec mlp = read_mlp(fields, size_key, "mlp_hidden_act");
  mlp.names = {"", up, down};
  mlp.has_bias = read_flag(fields, "mlp_bias");
  return mlp;
}

ExpertsSpec read_nemotron_experts(const JsonFields& fields) {
  require_flag(fields, "mlp_bias", false);
  RoutedSpec routed =
      read_grouped_routed(fields, read_mlp(fields, "moe_intermediate_size", "mlp_hidden_act"));
  routed.names.modules = {"mixer.", "mixer."};
  routed.names.each.gate = "";
  routed.names.into_latent = "fc1_latent_proj";
  routed.names.out_of_latent = "fc2_latent_proj";
  routed.latent_size = fields.integer("moe_latent_size", 1, max_width).value_or(0);
  return {routed,
          read_ungated_mlp(fields, "moe_shared_expert_intermediate_size",
                           "mixer.shared_experts.up_proj", "mixer.shared_experts.down_proj")};
}

LayerSpec read_nemotron_layer(const JsonFields& fields, char letter, int hidden_size) {
  if (letter == 'M') return read_mamba(fields);
  if (letter == 'E') return read_nemotron_experts(fields);
  if (letter == '-')
    return read_ungated_mlp(fields, "intermediate_size", "mixer.up_proj", "mixer.down_proj");
  require_flag(fields, "attention_bias", false);
  require_absent(fields, "sliding_window");
  AttentionSpec attention = read_attention(fields, hidden_size);
  attention.names = {.query = "mixer.q_proj",
                     .key = "mixer.k_proj",
                     .value = "mixer.v_proj",
                     .out = "mixer.o_proj"};
  return attention;
}

}  // namespace

ModelConfig read_nemotron_h(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 131072, "hidden_size": 4096, "intermediate_size": 21504, "head_dim": 128,
      "num_hidden_layers": 4, "num_attention_heads": 32, "num_key_value_heads": 8,
      "max_position_embeddings": 4096, "mlp_hidden_act": "relu2", "layer_norm_epsilon": 1e-5,
      "ssm_state_size": 128, "mamba_num_heads": 128, "mamba_head_dim": 64, "n_groups": 8,
      "conv_kernel": 4, "use_conv_bias": true, "n_routed_experts": 8, "num_experts_per_tok": 2,
      "moe_intermediate_size": 7688, "moe_shared_expert_intermediate_size": 7688, "n_group": 1,
      "topk_group": 1, "routed_scaling_factor": 1, "norm_topk_prob": true})");
  ModelConfig config = read_model_sizes(fields);
  config.norm_epsilon = read_epsilon(fields, "layer_norm_epsilon");
  config.names = {.roots = {{"backbone."}, {"model."}, {""}},
                  .token_embedding = "embeddings",
                  .final_norm = "norm_f"};
  config.num_layers = 0;
  for (const char letter : read_layer_pattern(fields)) {
    config.sublayers.push_back(
        {config.num_layers++, read_nemotron_layer(fields, letter, config.hidden_size), "norm"});
  }
  return config;
}

}  // namespace troupe
