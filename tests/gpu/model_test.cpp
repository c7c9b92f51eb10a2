#include "tests/gpu/bench.hpp"
#include "tests/gpu/tiny_run.hpp"
#include "tests/model/tiny_pooler.hpp"

namespace troupe::test {
namespace {

template <class... Specs>
bool has_layer(const ModelConfig& config) {
  return std::ranges::any_of(config.sublayers, [](const Sublayer& sublayer) {
    return (std::holds_alternative<Specs>(sublayer.spec) || ...);
  });
}

double median_of(std::span<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void check_scores(const std::string& name, DType dtype, const std::vector<Logprobs>& scored) {
  const TinyModel model(name);
  // A delta net rounds twice as many values as attention does.
  const double tolerance =
      logprob_tolerance(dtype) * (has_layer<DeltaNetSpec>(model.config) ? 2 : 1);
  const double largest = model.max_error(scored);
  if (!has_layer<ExpertsSpec, NormedExpertsSpec>(model.config)) {
    CHECK(largest < tolerance);
    return;
  }
  // A rounding may tip a router to another expert, which moves a few logprobs far. The mean could
  // hide a fault in a short step, so each kind of step has its median checked too.
  std::vector<double> errors(scored.size());
  for (std::size_t i = 0; i < scored.size(); ++i)
    errors[i] = std::abs(scored[i].chosen.logprob - model.logprobs[i]);
  CHECK(std::reduce(errors.begin(), errors.end()) / errors.size() < tolerance);
  const std::span<double> all(errors);
  CHECK(median_of(all.first(cached_rows)) < tolerance);
  CHECK(median_of(all.first(all.size() - decode_steps).subspan(cached_rows)) < tolerance);
  CHECK(median_of(all.last(decode_steps)) < tolerance);
}

void check_on_one_rank(const std::string& name, DType dtype, bool use_graphs) {
  CAPTURE(name, dtype, use_graphs);
  const auto scored = score_on(make_gpus({.dtype = dtype, .use_graphs = use_graphs}), name);
  check_scores(name, dtype, scored.at(0));
}

TEST_CASE("each tiny model's logprobs agree with transformers, with decode by graph replay") {
  const std::string name = GENERATE(from_range(tiny_models));
  check_on_one_rank(name, DType::f16, /*use_graphs=*/true);
}

TEST_CASE("each tiny embedder and classifier agrees with its reference") {
  const std::string name = GENERATE(from_range(tiny_poolers));
  CAPTURE(name);
  const TinyPooler model(name, {}, DType::f16);
  const StepResult result =
      model.runner(make_gpu(DType::f16)).run(TinyPooler::plan(model.prompts, model.pooling()));
  for (std::size_t at = 0; at < model.prompts.size(); ++at) {
    CHECK(pooled_error(result.pooled.at(at), model.prompts[at].usual) <
          logprob_tolerance(DType::f16));
  }
}

TEST_CASE("a tiny model's logprobs agree with transformers without graphs") {
  check_on_one_rank("llama", DType::f16, /*use_graphs=*/false);
}

// Between them, these have every kind of norm, activation, position and layer.
TEST_CASE("a tiny model's logprobs agree with transformers in bfloat16") {
  const std::string name =
      GENERATE(as<std::string>(), "llama", "gemma3_text", "opt", "gpt_oss", "gemma4_e_text",
               "deepseek_v3", "qwen3_5_moe_text", "nemotron_h");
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
  check_scores(name, dtype, scored.at(0));
  CHECK(scored.at(1) == scored.at(0));
}

TEST_CASE("each kind of layer agrees with transformers on both of two ranks") {
  const std::string name =
      GENERATE(as<std::string>(), "llama", "mistral", "gpt2", "qwen2", "qwen3", "gemma3_text",
               "phi3_long", "opt", "gpt_oss", "gemma4_e_text", "gemma4_moe_text", "deepseek_v3",
               "qwen3_next", "nemotron_h", "lfm2");
  check_on_two_ranks(name, DType::f16);
}

TEST_CASE("an fp8 cache stays near transformers, on one rank and on two") {
  const std::string name = GENERATE(as<std::string>(), "gpt_oss", "gemma4_e_text", "deepseek_v3");
  for (const int size : {1, 2}) {
    CAPTURE(name, size);
    auto ranks = make_gpus({.num_ranks = size, .dtype = DType::f16, .fp8_cache = true});
    if (ranks.empty()) {
      WARN("not run: this machine has one GPU");
      return;
    }
    const auto scored = score_on(std::move(ranks), name);
    CHECK(TinyModel(name).median_error(scored.front()) < 2 * rounding_of(DType::fp8));
    CHECK(scored.back() == scored.front());
  }
}

TEST_CASE("two ranks agree with transformers in bfloat16") {
  check_on_two_ranks("llama", DType::bf16);
}

}  // namespace
}  // namespace troupe::test
