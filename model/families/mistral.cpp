// Mistral, Ministral, Ministral 3 and Mixtral.
#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/expert_fields.hpp"
#include "model/families/families.hpp"
#include "model/families/rope_config.hpp"

namespace troupe {
namespace {

JsonFields with_mistral_defaults(const JsonFields& given) {
  return with_defaults(given, R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
      "max_position_embeddings": 131072, "hidden_act": "silu", "rms_norm_eps": 1e-5})");
}

ModelConfig stack_mistral(const JsonFields& fields, RopeRules rope, const LayerSpec& feed_forward) {
  Decoder decoder = Decoder::read_rotary(fields);
  rope.head_size = decoder.attention.head_size;
  decoder.attention.rope = add_rope(fields, rope, decoder.config);
  return decoder.stack(feed_forward, read_windows(fields, decoder.config.num_layers,
                                                  read_window(fields), [](int) { return true; }));
}

}  // namespace

ModelConfig read_mistral(const JsonFields& given) {
  const JsonFields fields = with_mistral_defaults(
      with_defaults(given, R"({"rms_norm_eps": 1e-6, "sliding_window": 4096})"));
  return stack_mistral(fields, {}, read_mlp(fields));
}

ModelConfig read_ministral3(const JsonFields& given) {
  const JsonFields fields = with_mistral_defaults(with_defaults(given, R"({
      "vocab_size": 131072, "num_hidden_layers": 34, "head_dim": 128,
      "max_position_embeddings": 262144, "rope_parameters": {
        "type": "yarn", "rope_theta": 1e6, "factor": 16, "original_max_position_embeddings": 16384,
        "mscale": 1, "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1}})"));
  return stack_mistral(fields, {.grows_queries = true}, read_mlp(fields));
}

ModelConfig read_mixtral(const JsonFields& given) {
  const JsonFields fields = with_mistral_defaults(
      with_defaults(given, R"({"num_experts": 8, "num_experts_per_tok": 2})"));
  RoutedSpec routed = read_routed(fields, read_mlp(fields), "num_experts");
  routed.names.modules = {"block_sparse_moe.", "mlp."};
  routed.names.each = {"w1", "w3", "w2"};
  routed.rule.renormalizes = true;
  return stack_mistral(fields, {.theta = 1e6}, ExpertsSpec{routed});
}

}  // namespace troupe
