#include "tests/gpu/bench.hpp"
#include "tests/gpu/tiny_run.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a tiny model's logprobs agree with transformers, eager and by graph replay") {
  const std::string name = GENERATE(from_range(tiny_models));
  const auto [dtype, use_graphs] =
      GENERATE(table<DType, bool>({{DType::f16, false}, {DType::f16, true}, {DType::bf16, true}}));
  CAPTURE(name, dtype, use_graphs);
  const auto scored = score_on(make_gpus({.dtype = dtype}), name, use_graphs);
  CHECK(TinyModel(name).max_error(scored.at(0)) < logprob_tolerance(dtype));
}

TEST_CASE("a tiny model's logprobs agree with transformers on both of two ranks") {
  const std::string name = GENERATE(from_range(tiny_models));
  CAPTURE(name);
  auto ranks = make_gpus({.num_ranks = 2, .dtype = DType::f16});
  if (ranks.empty()) {
    WARN("not run: this machine has one GPU");
    return;
  }
  const auto scored = score_on(std::move(ranks), name, true);
  CHECK(TinyModel(name).max_error(scored.at(0)) < logprob_tolerance(DType::f16));
  CHECK(scored.at(1) == scored.at(0));
}

}  // namespace
}  // namespace troupe::test
