#include "model/quantized/quantization.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

Quantization quantization_of(const std::string& method, const std::string& more) {
  return read_quantization(R"({"quantization_config": {"quant_method": ")" + method + "\", " +
                           more + "}}");
}

std::string one_group(const std::string& weights, const std::string& format = "pack-quantized") {
  return R"("format": ")" + format + R"(", "config_groups": {"g": {"weights": {)" + weights + "}}}";
}

}  // namespace

TEST_CASE("the settings are found at the top, in a wrapper's text model, or in ModelOpt's file") {
  const std::string modelopt = R"({"quantization": {"quant_algo": "NVFP4"}})";
  CHECK(read_quantization(R"({"quantization_config": null})").method.empty());
  CHECK(read_quantization("{}", modelopt).method == "modelopt");
  CHECK(read_quantization(R"({"quantization_config": {"quant_method": "fp8"}})", modelopt).method ==
        "fp8");
  CHECK(read_quantization(R"({"text_config": {"quantization_config": {"quant_method": "mxfp4"}}})")
            .method == "mxfp4");
  CHECK(read_quantization(R"({"compression_config": {"quant_method": "compressed_tensors"}})")
            .method == "compressed-tensors");
  CHECK_THROWS_WITH(read_quantization(R"({"quantization_config": {"bits": 4}})"),
                    contains("quantization_config.quant_method is missing"));
  CHECK_THROWS_WITH(read_quantization(R"({"text_config": {"quantization_config": {}}})"),
                    contains("text_config.quantization_config.quant_method is missing"));
  CHECK_THROWS_WITH(read_quantization("{}", R"({"quantization": {"quant_algo": "W4A16_AWQ"}})"),
                    contains(R"(hf_quant_config.json: quantization.quant_algo is "W4A16_AWQ")"));
}

TEST_CASE("a method or a setting that is not implemented is refused by name") {
  const std::string int4 = R"("bits": 4, "group_size": 128, )";
  const std::string ct = "compressed-tensors";
  const std::vector<std::array<std::string, 3>> cases{
      {"bitsandbytes", R"("load_in_4bit": true)", R"("bitsandbytes", but the supported methods)"},
      {"marlin", R"("group_size": 128)", R"(quant_method is "marlin")"},
      {"fp8", R"("fmt": "e5m2")", R"(fmt is "e5m2")"},
      {"fp8", R"("expert_dtype": "fp4")", R"(expert_dtype is "fp4")"},
      {"fp8", R"("weight_block_size": [128, 8])", "weight_block_size is [128,8]"},
      {"fp8", R"("weight_block_size": [128])", "weight_block_size is [128]"},
      {"awq", int4 + R"("version": "gemv")", R"(version is "gemv")"},
      {"awq", int4 + R"("backend": "llm-awq")", R"(backend is "llm-awq")"},
      {"awq", int4 + R"("zero_point": false)", "zero_point is false"},
      {"awq", R"("bits": 8, "group_size": 128)", "bits is 8"},
      {"gptq", R"("bits": 3, "group_size": 128)", "bits is 3"},
      {"gptq", R"("bits": 4, "group_size": 0)", "group_size is 0"},
      {"gptq", R"("bits": 4, "group_size": 24)", "group_size is 24"},
      {"gptq", int4 + R"("checkpoint_format": "marlin")", R"(checkpoint_format is "marlin")"},
      {"gptq", int4 + R"("is_marlin_format": true)", "is_marlin_format is true"},
      {"gptq", int4 + R"("rotation": "hadamard")", R"(rotation is "hadamard")"},
      {"gptq", int4 + R"("dynamic": {"x": {"bits": 2}})", "dynamic.x.bits is 2"},
      {ct, R"("sparsity_config": {"format": "sparse-24-bitmask"})", "sparsity_config.format"},
      {ct, R"("transform_config": {"config_groups": {"u": {}}})", "transform_config.config_groups"},
      {ct, one_group(R"("num_bits": 4)", "marlin-24"), R"(format is "marlin-24")"},
      {ct, one_group(R"("num_bits": 8)", "dense"), R"(format is "dense")"},
      {ct, one_group(R"("num_bits": 3)"), "g.weights.num_bits is 3"},
      {ct, one_group(R"("num_bits": 4, "strategy": "attn_head")"), R"(strategy is "attn_head")"},
      {ct, one_group(R"("num_bits": 8, "type": "float", "symmetric": false)"),
       "symmetric is false"},
      {ct, one_group(R"("num_bits": 4, "type": "float", "group_size": 64)"), "group_size is 64"},
      {"modelopt", R"("quant_algo": "NVFP4", "group_size": 32)", "group_size is 32"},
      {"modelopt", R"("quantized_layers": {"x": {"quant_algo": "MXFP8"}})", "x.quant_algo"}};
  for (const auto& [method, settings, message] : cases)
    CHECK_THROWS_WITH(quantization_of(method, settings), contains(message));
}

TEST_CASE("--quantization must agree with the checkpoint") {
  const Quantization awq = quantization_of("awq", R"("bits": 4, "group_size": 128)");
  for (const char* flag : {"", "awq", "awq_marlin", "moe_wna16", "int8"})
    CHECK_NOTHROW(require_quantization_method(awq, flag));
  CHECK_THROWS_WITH(require_quantization_method(awq, "gptq_marlin"),
                    contains("--quantization is gptq_marlin, but the checkpoint's method is awq"));
  CHECK_THROWS_WITH(require_quantization_method({}, "fp8"), contains("has no quantization_config"));
}

}  // namespace troupe::test
