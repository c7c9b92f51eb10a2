#include "tests/gpu/bench.hpp"
#include "tests/gpu/tiny_run.hpp"

namespace troupe::test {
namespace {

void check_on_one_rank(const std::string& name, DType dtype, bool use_graphs) {
  CAPTURE(name, dtype, use_graphs);
  const auto scored = score_on(make_gpus({.dtype = dtype, .use_graphs = use_graphs}), name);
  CHECK(TinyModel(name).max_error(scored.at(0)) < logprob_tolerance(dtype));
}

TEST_CASE("each tiny model's logprobs agree with transformers, with decode by graph replay") {
  const std::string name = GENERATE(from_range(tiny_models));
  check_on_one_rank(name, DType::f16, /*use_graphs=*/true);
}

TEST_CASE("a tiny model's logprobs agree with transformers without graphs") {
  check_on_one_rank("llama", DType::f16, /*use_graphs=*/false);
}

// Between them, these have every kind of norm, activation and position.
TEST_CASE("a tiny model's logprobs agree with transformers in bfloat16") {
  const std::string name = GENERATE(as<std::string>(), "llama", "gemma3_text", "opt");
  check_on_one_rank(name, DType::bf16, /*use_graphs=*/true);
}

void check_on_two_ranks(const std::string& name, DType dtype) {
  CAPTURE(name, dtype);
  auto ranks = make_gpus({.num_ranks = 2, .dtype = dtype});
  if (ranks.empty()) {
    WARN("not run: this machine has one GPU");
    return;
  }
  const auto scored = score_on(std::move(ranks), name);
  CHECK(TinyModel(name).max_error(scored.at(0)) < logprob_tolerance(dtype));
  CHECK(scored.at(1) == scored.at(0));
}

TEST_CASE("each family's logprobs agree with transformers on both of two ranks") {
  const std::string name = GENERATE(as<std::string>(), "llama", "mistral", "gpt2", "qwen2", "qwen3",
                                    "gemma3_text", "phi3_long", "opt");
  check_on_two_ranks(name, DType::f16);
}

TEST_CASE("two ranks agree with transformers in bfloat16") {
  check_on_two_ranks("llama", DType::bf16);
}

}  // namespace
}  // namespace troupe::test
