// gpt-oss.
#include "model/gguf/architectures.hpp"

namespace troupe::gguf {

void translate_gpt_oss(Translation& model) {
  add_layer_sizes(model);
  // The file has no key for this, and the model was trained so.
  add_whole_rope(model)["truncate"] = false;
  add_experts(model, "mlp.router");
  model.rules["blk.attn_sinks.weight"] = {"self_attn.sinks"};
  model.config["intermediate_size"] = model.keys.count("expert_feed_forward_length");
  model.config["sliding_window"] = model.keys.count("attention.sliding_window");
  model.config["model_type"] = "gpt_oss";
}

}  // namespace troupe::gguf
