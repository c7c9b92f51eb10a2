#include "model/checks/self_check.hpp"

#include "tests/gpu/bench.hpp"
#include "tests/model/tiny_model.hpp"

namespace troupe::test {
namespace {

TEST_CASE("the CUDA device passes the start-up check") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const std::string name =
      GENERATE("llama", "mistral", "gpt2", "qwen2", "gemma3_text", "phi3", "opt");
  ModelConfig config = TinyModel(name).config;
  if (name == "llama") {
    config.hidden_size = 4096;
    config.head_size = 128;
  }
  CAPTURE(dtype, name);
  CHECK_NOTHROW(check_device(*make_gpu(dtype), *exact_cpu(), config, dtype));
}

}  // namespace
}  // namespace troupe::test
