#include <map>

#include "model/layers/transformer_weights.hpp"
#include "tests/model/tiny_model.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// A tiny checkpoint with one more file, which has a tensor of two equal values for each name.
struct WithMoreTensors : ScratchFolder {
  /// The largest error in a logprob.
  double load(const std::string& model, const std::map<std::string, float>& tensors) const {
    std::filesystem::copy(fixture("models/" + model + "/model.safetensors"),
                          path() / "own.safetensors");
    boost::json::object header;
    std::string data;
    for (const auto& [name, value] : tensors) {
      header[name] = boost::json::object{
          {"dtype", "F32"},
          {"shape", boost::json::array(1, 2)},
          {"data_offsets", boost::json::array{data.size(), data.size() + 2 * sizeof value}}};
      for (int i = 0; i < 2; ++i) data.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
    const std::string text = to_json_text(header);
    const std::uint64_t length = text.size();
    write_file(path() / "more.safetensors",
               std::string(reinterpret_cast<const char*>(&length), sizeof length) + text + data);
    TinyModel tiny(model);
    tiny.weights = open_safetensors(ModelFolder(path()), std::nullopt);
    return tiny.max_error(tiny.score());
  }
};

TEST_CASE("Qwen2's biases under the model_type llama are refused by name") {
  TinyModel model("qwen2");
  boost::json::value config = parse_json(model.folder.read("config.json"));
  config.as_object()["model_type"] = "llama";
  model.config = parse_model_config(to_json_text(config));
  CHECK_THROWS_WITH(model.runner(), contains("holds model.layers.0.self_attn.k_proj.bias, ") &&
                                        contains("and 3 more, which the llama model"));
}

TEST_CASE("layers that the config leaves out are refused by name") {
  TinyModel model("gpt2");
  model.config.sublayers.resize(2);
  CHECK_THROWS_WITH(model.load_onto(*exact_cpu()),
                    contains("holds transformer.h.1.attn.c_attn.bias"));
}

TEST_CASE("a layer after the last is skipped only if the config says that it predicts further") {
  TinyModel model("deepseek_v3_hub");
  boost::json::value config = parse_json(model.folder.read("config.json"));
  config.as_object()["num_nextn_predict_layers"] = 0;
  model.config = parse_model_config(to_json_text(config));
  CHECK_THROWS_WITH(model.runner(), contains("holds model.layers.2."));
}

TEST_CASE_METHOD(WithMoreTensors, "a tensor that could change a logit is never left unread") {
  const std::string name =
      GENERATE("lm_head.bias", "model.norm.bias", "model.layers.1.self_attn.q_norm.weight",
               "model.layers.0.self_attn.sinks", "model.layers.0.mlp.up_proj.lora_A.weight",
               "model.layers.0.mlp.up_proj.weight_scale", "score.weight");
  CHECK_THROWS_WITH(load("mistral", {{name, 0.5F}}), contains("holds " + name + ", which"));
}

TEST_CASE_METHOD(WithMoreTensors, "an unread tensor's name reaches the message only escaped") {
  CHECK_THROWS_WITH(load("mistral", {{"a\x1B[2J.bias", std::nanf("")}}),
                    contains(R"("a\u001b[2J.bias")"));
}

TEST_CASE_METHOD(WithMoreTensors, "buffers, other modules and zero biases change no logprob") {
  const double error = load("mistral", {{"model.layers.0.self_attn.rotary_emb.inv_freq", 1},
                                        {"model.rotary_emb.cos_cached", 1},
                                        {"position_ids", 1},
                                        {"transformer.h.0.attn.masked_bias", -1e4},
                                        {"model.layers.0.self_attn.k_scale", 1},
                                        {"model.vision_tower.head.weight", 1},
                                        {"v_head.summary.weight", 1},
                                        {"model.layers.0.self_attn.o_proj.bias", 0}});
  CHECK(error < 1e-4);
}

}  // namespace
}  // namespace troupe::test
