// The tiny embedders and classifiers, on the CPU.
#include <filesystem>
#include <numeric>
#include <set>
#include <thread>

#include "cpu/cpu_device.hpp"
#include "model/layers/pooler.hpp"
#include "tests/model/tiny_pooler.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// Float32 sums in another order.
constexpr double tolerance = 1e-4;

using Answers = std::vector<std::shared_ptr<const Pooled>>;

std::unique_ptr<Device> float32_cpu() {
  return make_cpu_device({.threads = 1, .kv_dtype = DType::f32});
}

Answers answer_all(const TinyPooler& model, const Pooling& pooling) {
  return model.runner(float32_cpu()).run(TinyPooler::plan(model.prompts, pooling)).pooled;
}

PoolerFlags with_settings(const std::string& json) {
  return parse_pooler_flags("auto", "auto", json);
}

std::vector<double> unit_length(std::span<const double> values) {
  const double length =
      std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  std::vector<double> unit(values.begin(), values.end());
  for (double& value : unit) value /= length;
  return unit;
}

}  // namespace

TEST_CASE("every tiny embedder and classifier is listed") {
  std::set<std::string> folders;
  for (const auto& entry : std::filesystem::directory_iterator(fixture("pooling"))) {
    if (exists(entry.path() / "expected.json")) folders.insert(entry.path().filename());
  }
  CHECK(folders == std::set(tiny_poolers.begin(), tiny_poolers.end()));
}

TEST_CASE("embeddings and class scores agree with the reference, with and without activation") {
  const std::string name = GENERATE(from_range(tiny_poolers));
  const TinyPooler model(name);
  const Answers usual = answer_all(model, model.pooling());
  const Answers raw = answer_all(model, {.task = model.pooling().task, .use_activation = false});
  for (std::size_t i = 0; i < model.prompts.size(); ++i) {
    CAPTURE(name, i);
    CHECK(pooled_error(usual.at(i), model.prompts[i].usual) < tolerance);
    CHECK(pooled_error(raw.at(i), model.prompts[i].raw) < tolerance);
    CHECK(usual[i]->width == model.config.pooler->width);
  }
}

TEST_CASE("a prompt has the same bits alone as among others, on any number of threads") {
  const std::string name = GENERATE(from_range(tiny_poolers));
  const auto [kv_dtype, int8] =
      GENERATE(table<DType, bool>({{DType::f32, false}, {DType::f16, true}, {DType::fp8, false}}));
  const TinyPooler model(name);
  const Answers together = model.runner(make_cpu_device({2, kv_dtype, int8}))
                               .run(TinyPooler::plan(model.prompts, model.pooling()))
                               .pooled;
  ModelRunner runner = model.runner(make_cpu_device({1, kv_dtype, int8}));
  // The longest goes first, so that the others find its keys in their blocks.
  for (std::size_t i = model.prompts.size(); i-- > 0;) {
    CAPTURE(name, kv_dtype, i);
    const StepPlan alone = TinyPooler::plan({&model.prompts[i], 1}, model.pooling());
    CHECK(runner.run(alone).pooled.at(0)->values == together.at(i)->values);
  }
}

TEST_CASE("a decoder that reads its last token gives the same bits for a prompt in chunks") {
  const TinyPooler model(GENERATE("qwen3_embedder", "qwen3_classifier"));
  REQUIRE_FALSE(reads_prompts_whole(model.config));
  const StepPlan whole = TinyPooler::plan({&model.prompts.back(), 1}, model.pooling());
  ModelRunner runner = model.runner(float32_cpu());
  constexpr int cut = 101;
  const int rest = static_cast<int>(whole.tokens.size()) - cut;
  runner.run({.tokens = {whole.tokens.begin(), whole.tokens.begin() + cut},
              .segments = {{.num_rows = cut}},
              .block_tables = whole.block_tables});
  const StepResult last = runner.run({.tokens = {whole.tokens.begin() + cut, whole.tokens.end()},
                                      .segments = {{.num_rows = rest, .first_position = cut}},
                                      .block_tables = whole.block_tables,
                                      .read_outs = {{0, rest, model.pooling()}}});
  CHECK(last.pooled.at(0)->values == answer_all(model, model.pooling()).back()->values);
}

TEST_CASE("two ranks of an embedder or a classifier agree with the reference") {
  const std::string name = GENERATE(from_range(tiny_poolers));
  CAPTURE(name);
  const TinyPooler model(name);
  auto devices = make_cpu_ranks({.threads = 1, .kv_dtype = DType::f32}, 2);
  ModelRunner leader = model.runner(std::move(devices[0]), {0, 2});
  ModelRunner follower = model.runner(std::move(devices[1]), {1, 2});
  const StepPlan plan = TinyPooler::plan(model.prompts, model.pooling());
  const std::jthread thread([&, copy = leader.plan_for_followers(plan)] { follower.run(copy); });
  const Answers answers = leader.run(plan).pooled;
  for (std::size_t i = 0; i < answers.size(); ++i)
    CHECK(pooled_error(answers[i], model.prompts[i].usual) < tolerance);
}

TEST_CASE("each pooling type takes its own part of the tokens' states") {
  const std::string name = GENERATE("bert", "bert_masked", "qwen3_embedder");
  const std::string type = GENERATE("CLS", "LAST", "MEAN", "ALL");
  CAPTURE(name, type);
  const TinyPooler model(
      name, with_settings(R"({"use_activation": false, "pooling_type": ")" + type + "\"}"));
  const std::vector<double>& states = model.prompts[1].by_token;
  const int width = model.config.hidden_size;
  const int rows = static_cast<int>(states.size()) / width;
  std::vector<double> expected(width);
  for (int at = 0; at < rows * width; ++at) expected[at % width] += states[at] / rows;
  if (type == "CLS") expected.assign(states.begin(), states.begin() + width);
  if (type == "LAST") expected.assign(states.end() - width, states.end());
  if (type == "ALL") expected = states;
  CHECK(pooled_error(answer_all(model, model.pooling()).at(1), expected) < tolerance);
  CHECK(reads_prompts_whole(model.config) == (name != "qwen3_embedder" || type != "LAST"));
}

TEST_CASE("an embedding is cut to its dimensions before it is normalized") {
  const TinyPooler model("qwen3_embedder", with_settings(R"({"dimensions": 12})"));
  const std::span<const double> raw = model.prompts[2].raw;
  CHECK(pooled_error(answer_all(model, {}).at(2), unit_length(raw.first(12))) < tolerance);
  CHECK(pooled_error(answer_all(model, {.dimensions = 5}).at(2), unit_length(raw.first(5))) <
        tolerance);
}

TEST_CASE("a request may normalize the embeddings of a model that does not") {
  const TinyPooler model("xlm_roberta_dense");
  CHECK(pooled_error(answer_all(model, {.use_activation = true}).at(2),
                     unit_length(model.prompts[2].raw)) < tolerance);
}

TEST_CASE("scores are calibrated before their activation") {
  const TinyPooler model("roberta_scorer", with_settings(R"({"logit_mean": 1, "logit_sigma": 4})"));
  const double expected = 1 / (1 + std::exp(-(model.prompts[2].raw[0] - 1) / 4));
  CHECK(pooled_error(answer_all(model, model.pooling()).at(2), {&expected, 1}) < tolerance);
}

TEST_CASE("a row that is not finite spoils its own prompt's answer, and no other") {
  const auto device = float32_cpu();
  const Buffer hidden = device->allocate(4, 16);
  for (int row = 0; row < 4; ++row) std::ranges::fill(cpu_buffer_row(*device, hidden, row), row);
  cpu_buffer_row(*device, hidden, 1)[3] = GENERATE(INFINITY, NAN);
  Pooler pooler(*device, {.summary = Summary::mean, .width = 16, .finish = Finish::sigmoid}, {}, 16,
                1);
  const Answers answers = pooler.read_out(hidden, std::vector<ReadOut>{{0, 2}, {2, 2}});
  CHECK(answers.at(0) == nullptr);
  CHECK(pooled_error(answers.at(1), std::vector(16, 1 / (1 + std::exp(-2.5)))) < 1e-6);
}

TEST_CASE("all of an encoder's layers share the cache of one") {
  const CachePlan plan = plan_cache(TinyPooler("bert").config, {}, {16, 128, DType::f32});
  CHECK(plan.shape.block_bytes == 16 * 2 * 32 * size_of(DType::f32));
}

TEST_CASE("a classifier converts to an embedder, but an embedder has no classes to give") {
  const TinyPooler embedder("bert_classifier", parse_pooler_flags("auto", "embed", ""));
  CHECK(answer_all(embedder, embedder.pooling()).at(0)->width == 32);
  const TinyPooler classifier("qwen3_embedder", parse_pooler_flags("auto", "classify", ""));
  CHECK_THROWS_WITH(classifier.runner(float32_cpu()), contains("has no tensor score.weight"));
}

}  // namespace troupe::test
