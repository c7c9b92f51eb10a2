// Gemma 4: dense, the E-series and the mixture.
#include <charconv>
#include <map>

#include <fmt/core.h>

#include "model/families/config_fields.hpp"
#include "model/families/expert_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/gemma.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {
namespace {

/// The heads that `per_layer_config` gives some of the layers.
std::map<int, AttentionSpec> read_layer_heads(const JsonFields& fields, const ModelConfig& config) {
  const JsonFields all = fields.object_or_empty("per_layer_config");
  std::map<int, AttentionSpec> heads;
  for (const auto& member : all.members()) {
    const std::string_view key = member.key();
    int layer = -1;
    if (std::from_chars(key.begin(), key.end(), layer).ptr != key.end() || layer < 0 ||
        layer >= config.num_layers) {
      fields.refuse("per_layer_config", "its keys must be the numbers of layers");
    }
    const JsonFields own = all.object_or_empty(key);
    for (const auto& setting : own.members()) {
      if (setting.key() != "head_dim" && setting.key() != "num_key_value_heads")
        own.refuse(setting.key(),
                   "only head_dim and num_key_value_heads may differ between layers");
    }
    heads.emplace(layer, read_attention(own.with_defaults(fields), config.hidden_size));
  }
  return heads;
}

class Gemma4Reader {
 public:
  explicit Gemma4Reader(const JsonFields& fields)
      : fields_(fields),
        decoder_(read_gemma_decoder(fields)),
        num_layers_(decoder_.config.num_layers),
        first_shared_(num_layers_ -
                      fields.integer("num_kv_shared_layers", 0, num_layers_ - 1).value_or(0)),
        windows_(read_windows(fields, num_layers_,
                              fields.required_integer("sliding_window", 1, max_context),
                              [](int layer) { return (layer + 1) % 6 != 0; })),
        layer_heads_(read_layer_heads(fields, decoder_.config)) {
    windows_.back() = 0;
  }

  ModelConfig read() {
    ModelConfig& config = decoder_.config;
    config.logit_cap =
        static_cast<float>(fields_.number("final_logit_softcapping", 1e-3, max_width).value_or(0));
    for (int layer = 0; layer < num_layers_; ++layer) {
      decoder_.add_layer(layer, attention(layer), feed_forward(layer));
      add_layer_input(layer);
      config.sublayers.back().residual_scale = "layer_scalar";
    }
    return config;
  }

 private:
  void read_heads(int layer, AttentionSpec& spec) const {
    if (const auto own = layer_heads_.find(layer); own != layer_heads_.end()) {
      spec.head_size = own->second.head_size;
      spec.num_kv_heads = own->second.num_kv_heads;
    }
    if (spec.window > 0 || fields_.members().contains("per_layer_config")) return;
    spec.head_size = read_count(fields_, "global_head_dim");
    if (!read_flag(fields_, "attention_k_eq_v")) return;
    constexpr const char* key = "num_global_key_value_heads";
    spec.num_kv_heads = fields_.integer(key, 1, max_count).value_or(spec.num_kv_heads);
    if (spec.num_heads % spec.num_kv_heads != 0)
      fields_.refuse(key, fmt::format("it must divide num_attention_heads, {}", spec.num_heads));
  }

  AttentionSpec attention(int layer) {
    AttentionSpec spec = decoder_.attention;
    spec.scale = 1;
    spec.norms_values = true;
    spec.window = windows_[layer];
    read_heads(layer, spec);
    spec.rope = add_gemma_rope(fields_, spec.window > 0, spec.head_size, decoder_.config);
    if (spec.window == 0 && read_flag(fields_, "attention_k_eq_v"))
      spec.names.value = spec.names.key;
    if (layer < first_shared_) {
      last_stored_.insert_or_assign(spec.window, std::pair(layer, spec));
    } else {
      share_kv(layer, spec);
    }
    return spec;
  }

  void share_kv(int layer, AttentionSpec& spec) {
    const auto found = last_stored_.find(spec.window);
    if (found == last_stored_.end() || found->second.second.head_size != spec.head_size ||
        found->second.second.num_kv_heads != spec.num_kv_heads) {
      fields_.refuse("num_kv_shared_layers",
                     fmt::format("layer {} has no earlier one like it to share with", layer));
    }
    spec.kv_source = found->second.first;
    for (const char* name : {"k_proj", "v_proj", "k_norm"})
      decoder_.config.names.unused.push_back(fmt::format("{}.self_attn.{}.", layer, name));
  }

  LayerSpec feed_forward(int layer) const {
    MlpSpec mlp = read_mlp(fields_, "intermediate_size", "hidden_activation");
    if (layer >= first_shared_ && read_flag(fields_, "use_double_wide_mlp")) mlp.size *= 2;
    if (!read_flag(fields_, "enable_moe_block")) return mlp;
    const char* size_key = either(fields_, "expert_intermediate_size", "moe_intermediate_size");
    RoutedSpec routed = read_routed(fields_, read_mlp(fields_, size_key, "hidden_activation"),
                                    "num_experts", "top_k_experts");
    routed.names = {.modules = {}, .router = "router.proj", .scales = "router.per_expert_scale"};
    routed.rule.renormalizes = true;
    return NormedExpertsSpec{routed, mlp};
  }

  void add_layer_input(int layer) {
    const int size = fields_.integer("hidden_size_per_layer_input", 0, max_count).value_or(0);
    if (size == 0) return;
    ModelConfig& config = decoder_.config;
    const LayerInputSpec spec{
        size, fields_.required_integer("vocab_size_per_layer_input", config.vocab_size, 1 << 26),
        read_activation(fields_, "hidden_activation")};
    config.sublayers.push_back(
        {.layer = layer, .spec = spec, .output_norm = "post_per_layer_input_norm"});
  }

  const JsonFields& fields_;
  Decoder decoder_;
  int num_layers_;
  int first_shared_;  ///< From this layer on, none has keys and values of its own.
  std::vector<int> windows_;
  std::map<int, AttentionSpec> layer_heads_;
  std::map<int, std::pair<int, AttentionSpec>> last_stored_;  ///< By window: a layer that has.
};

}  // namespace

ModelConfig read_gemma4_text(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "head_dim": 256,
      "global_head_dim": 512, "num_hidden_layers": 30, "num_attention_heads": 8,
      "num_key_value_heads": 4, "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
      "hidden_activation": "gelu_pytorch_tanh", "sliding_window": 512, "tie_word_embeddings": true,
      "vocab_size_per_layer_input": 262144, "hidden_size_per_layer_input": 256, "rope_parameters":
      {"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}}})");
  require_text(fields, "use_bidirectional_attention", {"vision"});
  require_absent(fields, "attn_logit_softcapping");
  return Gemma4Reader(fields).read();
}

ModelConfig read_gemma4_unified_text(const JsonFields& given) {
  return read_gemma4_text(with_defaults(given, R"({
      "max_position_embeddings": 262144, "sliding_window": 1024,
      "hidden_size_per_layer_input": 0})"));
}

}  // namespace troupe
