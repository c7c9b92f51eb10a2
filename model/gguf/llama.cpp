// Llama, which in GGUF also stands for Mistral and Mixtral, and Mistral 3.
#include "model/gguf/architectures.hpp"

namespace troupe::gguf {

void translate_llama(Translation& model) {
  add_layer_sizes(model);
  add_whole_rope(model);
  // The rope turns neighbours there, and here each element of a head's first half with its second.
  const Reordering halves{2, model.size("head_dim") / 2};
  model.rules["blk.attn_q"].rows = model.rules["blk.attn_k"].rows = halves;
  model.config["mlp_bias"] = model.layer_has(0, "ffn_up.bias");
  model.config["model_type"] = "llama";
  if (model.keys.count_or("expert_count", 0) == 0) return;
  model.config["model_type"] = "mixtral";
  add_experts(model, "block_sparse_moe.gate",
              {"block_sparse_moe.experts.{}.w1", "block_sparse_moe.experts.{}.w3",
               "block_sparse_moe.experts.{}.w2"});
}

void translate_mistral3(Translation& model) {
  translate_llama(model);
  boost::json::object& rope = model.config["rope_parameters"].get_object();
  if (const auto weight = model.keys.number("rope.scaling.yarn_log_multiplier")) {
    rope["mscale"] = 1;
    rope["mscale_all_dim"] = *weight;
  }
  if (const auto growth = model.keys.number("attention.temperature_scale")) {
    rope["llama_4_scaling_beta"] = *growth;
    model.config["model_type"] = "ministral3";
  }
}

}  // namespace troupe::gguf
