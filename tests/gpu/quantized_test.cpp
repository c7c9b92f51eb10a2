#include "model/checks/self_check.hpp"
#include "model/quantized/quantization.hpp"
#include "tests/gpu/bench.hpp"
#include "tests/gpu/emulation.hpp"
#include "tests/gpu/tiny_run.hpp"
#include "tests/model/test_devices.hpp"
#include "tests/support/random_codes.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a stack of quantized experts takes about its stored size on the GPU") {
  // The bits for each weight in a checkpoint, and how many more a byte for each field takes, with
  // a row of 4-bit or FP8 codes in whole sectors of 32 bytes.
  const auto [name, stored_bits, more_bits] = GENERATE(table<std::string, double, double>({
      {"MXFP4", 4.25, 0},
      {"NVFP4", 4.5, 0.125},
      {"FP8 by row", 8, 0.125},
      {"Q8_0", 8.5, 0},
      {"Q6_K", 6.5625, 0},
      {"Q4_K", 4.5, 0.125},
      {"Q2_K", 2.625, 0.5},
      {"int4 with zero points", 4.15625, 0.09375},
  }));
  CAPTURE(name);
  constexpr int count = 3;
  constexpr int outputs = 16;
  constexpr int inputs = 2048;
  const RandomCodes codes(real_codec(name), outputs, inputs, 1);
  const Emulation emulation;
  const auto device = make_gpu(DType::bf16);
  const std::size_t before = shim::used_bytes(0);
  device->load_stack(count, [&](int /*expert*/) { return MatrixSpec{{codes.view()}}; });
  const double bits = 8.0 * (shim::used_bytes(0) - before) / (count * outputs * inputs);
  CHECK(bits >= stored_bits);
  CHECK(bits < stored_bits + more_bits + 0.08);
}

TEST_CASE("the CUDA device passes the start-up check of a quantized model") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  ModelConfig config = TinyModel("gpt2").config;
  config.may_be_quantized = true;
  CHECK_NOTHROW(check_device(*make_gpu(dtype), *exact_cpu(), config, dtype));
}

/// Loads a quantized matrix's parts in the wrong order.
class MuddledDevice : public GraphDevice {
 public:
  MuddledDevice() : GraphDevice(exact_cpu()) {}

  Matrix load_matrix(const MatrixSpec& spec) override {
    MatrixSpec loaded = spec;
    if (spec.parts.front().coded != nullptr) std::ranges::reverse(loaded.parts);
    return inner->load_matrix(loaded);
  }
};

TEST_CASE("a device that misreads codes is refused only for a model that may be quantized") {
  ModelConfig config = TinyModel("gpt2").config;
  const auto check = [&] {
    MuddledDevice device;
    check_device(device, *exact_cpu(), config, DType::bf16);
  };
  CHECK_NOTHROW(check());
  config.may_be_quantized = true;
  CHECK_THROWS_WITH(check(), contains("check of embed (quantized)"));
}

TinyModel open_quantized(const std::string& name) {
  TinyModel model("../quantized/" + name);
  const Quantization quantization = read_quantization(
      model.folder.read("config.json"), model.folder.read_if_present("hf_quant_config.json"));
  model.weights =
      open_quantized_safetensors(model.folder, quantization, model.config.dtype, DType::f16);
  return model;
}

void check_checkpoint(const std::string& name, int num_ranks) {
  CAPTURE(name, num_ranks);
  const auto scored =
      score_on(make_gpus({.num_ranks = num_ranks, .dtype = DType::f16}), name, open_quantized);
  const TinyModel model = open_quantized(name);
  REQUIRE(scored.front().size() == model.logprobs.size());
  int misses = 0;
  for (std::size_t at = 0; at < model.logprobs.size(); ++at) {
    const double error = std::abs(scored.front()[at].chosen.logprob - model.logprobs[at]);
    misses += error < logprob_tolerance(DType::f16) ? 0 : 1;
  }
  // A rounding may tip a router to another expert. In a last layer that moves only one logprob.
  const bool ends_with_experts =
      std::holds_alternative<ExpertsSpec>(model.config.sublayers.back().spec);
  CHECK(misses <= (ends_with_experts ? 1 : 0));
  if (num_ranks > 1) CHECK(scored.back() == scored.front());
}

TEST_CASE("quantized checkpoints agree with transformers, with decode by graph replay") {
  check_checkpoint(GENERATE("gptq_desc_act", "gptq_gpt2", "fp8_stacked"), 1);
}

TEST_CASE("quantized checkpoints agree with transformers on both of two ranks") {
  check_checkpoint(
      GENERATE("awq", "ct_mixed", "ct_nvfp4", "fp8_latent", "fp8_ragged", "gptq", "mxfp4"), 2);
}

TEST_CASE("with int4, a GPU rounds a model's matrices and stacks as the CPU does") {
  const std::string name = GENERATE("gpt2", "deepseek_v3");
  CAPTURE(name);
  const TinyModel model(name);
  const auto on_cpu =
      model.score(make_cpu_device({.threads = 1, .kv_dtype = DType::f32, .int4 = true}));
  const auto on_gpu = model.score(std::move(make_gpus({.dtype = DType::f16, .int4 = true}).at(0)));
  double from_cpu = 0;
  double from_plain = 0;
  for (std::size_t at = 0; at < on_cpu.size(); ++at) {
    from_cpu += std::abs(on_gpu.at(at).chosen.logprob - on_cpu[at].chosen.logprob) / on_cpu.size();
    from_plain += std::abs(on_gpu.at(at).chosen.logprob - model.logprobs[at]) / on_cpu.size();
  }
  CHECK(from_cpu < logprob_tolerance(DType::f16));
  CHECK(from_plain > 2 * logprob_tolerance(DType::f16));
}

}  // namespace
}  // namespace troupe::test
