// Each format's tiny checkpoint, against transformers on the weights that its library dequantizes.
#include <filesystem>
#include <set>

#include "model/quantized/quantization.hpp"
#include "tests/model/ranks.hpp"

namespace troupe::test {
namespace {

const std::vector<std::string> quantized_models{"awq",
                                                "awq_experts",
                                                "ct_actorder",
                                                "ct_fp8",
                                                "ct_int4",
                                                "ct_int8",
                                                "ct_mixed",
                                                "ct_mxfp4",
                                                "ct_nvfp4",
                                                "fp8_experts",
                                                "fp8_latent",
                                                "fp8_ragged",
                                                "fp8_stacked",
                                                "fp8_tensor",
                                                "fp8_transposed",
                                                "gptq",
                                                "gptq_desc_act",
                                                "gptq_gpt2",
                                                "gptq_v2",
                                                "modelopt_fp8",
                                                "modelopt_mixed",
                                                "modelopt_nvfp4",
                                                "mxfp4"};

TinyModel quantized_model(const std::string& name) {
  TinyModel model("../quantized/" + name);
  const Quantization quantization = read_quantization(
      model.folder.read("config.json"), model.folder.read_if_present("hf_quant_config.json"));
  model.weights =
      open_quantized_safetensors(model.folder, quantization, model.config.dtype, DType::f32);
  return model;
}

}  // namespace

TEST_CASE("every quantized checkpoint is listed") {
  std::set<std::string> folders;
  for (const auto& entry : std::filesystem::directory_iterator(fixture("quantized"))) {
    if (exists(entry.path() / "expected.json")) folders.insert(entry.path().filename());
  }
  CHECK(folders == std::set(quantized_models.begin(), quantized_models.end()));
}

TEST_CASE("a quantized checkpoint's logprobs agree with transformers, on one rank and on two") {
  const std::string name = GENERATE(from_range(quantized_models));
  CAPTURE(name);
  const TinyModel model = quantized_model(name);
  CHECK(model.max_error(model.score()) < float32_tolerance);
  if (name == "gptq_desc_act") {
    CHECK_THROWS_WITH(score_on_ranks(model, 2), contains("o_proj.weight") && contains("desc_act"));
  } else {
    CHECK(model.max_error(score_on_ranks(model, 2).front().scored) < float32_tolerance);
  }
}

TEST_CASE("a group that ranks would split is refused by name") {
  CHECK_THROWS_WITH(score_on_ranks(quantized_model("awq"), 4),
                    contains("would split a group of model.layers.0.self_attn.o_proj.weight"));
}

TEST_CASE("a quantized checkpoint does not load as a plain one") {
  const std::string name = GENERATE(from_range(quantized_models));
  CAPTURE(name);
  CHECK_THROWS_WITH(TinyModel("../quantized/" + name).runner(),
                    contains("has no tensor") || contains("unless quantization_config"));
}

}  // namespace troupe::test
