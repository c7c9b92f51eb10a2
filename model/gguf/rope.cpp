// The rope's settings, from a GGUF model's keys and from its tensor of divisors.
#include "model/gguf/architectures.hpp"
#include "model/gguf/stored_tensor.hpp"

namespace troupe::gguf {
namespace {

void add_yarn(Translation& model, boost::json::object& rope) {
  Hyperparameters& keys = model.keys;
  rope["original_max_position_embeddings"] =
      keys.count_or("rope.scaling.original_context_length", model.size("max_position_embeddings"));
  rope["beta_fast"] = keys.number("rope.scaling.yarn_beta_fast").value_or(32);
  rope["beta_slow"] = keys.number("rope.scaling.yarn_beta_slow").value_or(1);
  keys.require("rope.scaling.yarn_ext_factor", 1);
}

}  // namespace

boost::json::object read_rope(Translation& model, double usual_base) {
  Hyperparameters& keys = model.keys;
  boost::json::object rope{{"rope_theta", keys.number("rope.freq_base").value_or(usual_base)}};
  const std::string type = keys.text("rope.scaling.type").value_or("linear");
  if (type != "none" && type != "linear" && type != "yarn")
    keys.refuse("rope.scaling.type", "the supported types are none, linear and yarn");
  const double factor =
      keys.number("rope.scaling.factor").value_or(keys.number("rope.scale_linear").value_or(1));
  keys.require("rope.scaling.attn_factor", 1);
  keys.require("rope.scaling.yarn_attn_factor", 1);
  keys.ignore("rope.scaling.finetuned");
  keys.ignore("rope.scaling.original_context_length");
  if (type == "yarn") add_yarn(model, rope);
  const bool is_scaled = type != "none" && factor != 1;
  rope["rope_type"] = is_scaled ? type : "default";
  if (is_scaled) rope["factor"] = factor;
  return rope;
}

std::vector<float> take_rope_divisors(Translation& model) {
  const TensorInfo* tensor = model.header.find("rope_freqs.weight");
  if (tensor == nullptr || tensor->shape != TensorShape{model.size("head_dim") / 2}) return {};
  model.left_out.push_back(tensor->name);
  return read_floats(*tensor);
}

boost::json::object& add_whole_rope(Translation& model) {
  model.keys.require("rope.dimension_count", model.size("head_dim"));
  boost::json::object rope = read_rope(model);
  if (const std::vector<float> divisors = take_rope_divisors(model); !divisors.empty()) {
    if (rope.contains("factor"))
      model.keys.refuse("rope.scaling.factor", "it is not supported beside the tensor rope_freqs");
    // This is how Llama 3's scaling is stored. Only LongRoPE takes a divisor for each frequency.
    rope["rope_type"] = "longrope";
    rope["attention_factor"] = 1;
    rope["long_factor"] = boost::json::array(divisors.begin(), divisors.end());
    rope["short_factor"] = boost::json::array(divisors.begin(), divisors.end());
    rope.erase("original_max_position_embeddings");
  }
  return model.config["rope_parameters"].emplace_object() = std::move(rope);
}

}  // namespace troupe::gguf
