#include "model/checks/self_check.hpp"

#include "tests/gpu/bench.hpp"
#include "tests/model/tiny_model.hpp"

namespace troupe::test {
namespace {

TEST_CASE("the CUDA device passes the start-up check") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const std::string name = GENERATE("mistral", "gpt2", "qwen2", "gemma3_text", "phi3", "opt");
  CAPTURE(dtype, name);
  CHECK_NOTHROW(check_device(*make_gpu(dtype), *exact_cpu(), TinyModel(name).config, dtype));
}

/// Gives a tiny model's layers the sizes of a real one's, where the check keeps those.
struct Enlarger {
  void operator()(AttentionSpec& spec) const { spec.head_size = head_size; }
  void operator()(LatentAttentionSpec& spec) const {
    spec.latent_rank = 576 - spec.rope_size;
    spec.value_size = 128;
  }
  void operator()(DeltaNetSpec& spec) const { spec.shape = {spec.shape.kind, 16, 32, 128, 128}; }
  void operator()(MambaSpec& spec) const { spec.shape = {spec.shape.kind, 8, 64, 128, 64}; }
  void operator()(ExpertsSpec& spec) const {
    RoutingRule& rule = spec.routed.rule;
    if (rule.num_groups > 1) rule = {256, 8, rule.score, 8, 4, rule.renormalizes, rule.sum_epsilon};
  }
  void operator()(auto& /*spec*/) const {}

  int head_size = 0;
};

TEST_CASE("the CUDA device passes the start-up check at real sizes") {
  const auto [name, head_size, dtype] = GENERATE(table<std::string, int, DType>({
      {"llama", 128, DType::bf16},
      {"llama", 128, DType::f16},
      {"ministral3", 128, DType::f16},
      {"gpt_oss", 64, DType::bf16},
      {"gemma4_e_text", 512, DType::bf16},
      {"deepseek_v3", 0, DType::bf16},
      {"qwen3_5_moe_text", 256, DType::bf16},
      {"nemotron_h", 128, DType::f16},
      {"lfm2_moe", 64, DType::f16},
  }));
  ModelConfig config = TinyModel(name).config;
  if (name == "llama") config.hidden_size = 4096;
  for (Sublayer& sublayer : config.sublayers) std::visit(Enlarger{head_size}, sublayer.spec);
  CAPTURE(dtype, name);
  CHECK_NOTHROW(check_device(*make_gpu(dtype), *exact_cpu(), config, dtype));
}

TEST_CASE("the CUDA device passes the start-up check of a hybrid mixture", "[sanitizer]") {
  const ModelConfig config = TinyModel("qwen3_5_moe_text").config;
  CHECK_NOTHROW(check_device(*make_gpu(DType::bf16), *exact_cpu(), config, DType::bf16));
}

TEST_CASE("the CUDA device passes the start-up check with an fp8 cache") {
  const auto [name, head_size] = GENERATE(table<std::string, int>(
      {{"llama", 128}, {"gpt_oss", 64}, {"gemma4_e_text", 64}, {"deepseek_v3", 0}}));
  ModelConfig config = TinyModel(name).config;
  for (Sublayer& sublayer : config.sublayers) std::visit(Enlarger{head_size}, sublayer.spec);
  CAPTURE(name);
  CHECK_NOTHROW(check_device(*make_gpu(DType::f16, true), *exact_cpu(), config, DType::f16));
}

}  // namespace
}  // namespace troupe::test
