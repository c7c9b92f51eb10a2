// Every family's tiny checkpoint, on the CPU.
#include <filesystem>
#include <set>

#include "tests/model/ranks.hpp"
#include "tests/model/test_devices.hpp"
#include "tests/model/tiny_model.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// Choices of different lengths, of which the last stops after each step.
std::vector<Logprobs> decode_shrinking_batch(const TinyModel& model, ModelRunner& runner) {
  constexpr int choices = 6;
  const auto length = [](int choice) { return 3 + 6 * choice; };
  StepPlan prefill;
  for (int i = 0; i < choices; ++i) {
    add_start(prefill, start_of(Slot{i}, {.logprobs = 3}, model.prompt(length(i)), i),
              blocks_from(8 * i));
  }
  run(runner, prefill);
  std::vector<Logprobs> drawn;
  for (int step = 0; step < choices; ++step) {
    StepPlan plan;
    for (int i = 0; i < choices - step; ++i)
      add_decode(plan, Slot{i}, length(i) + step, blocks_from(8 * i));
    for (const DrawnToken& token : run(runner, plan).drawn) drawn.push_back(token.logprobs.value());
  }
  return drawn;
}

int most_ranks(const ModelConfig& config) {
  for (int size = 8;; --size) {
    const auto divides = [&](const Sublayer& sublayer) {
      return !describe_layer(sublayer.spec, config, {.size = size}).indivisible;
    };
    if (std::ranges::all_of(config.sublayers, divides)) return size;
  }
}

}  // namespace

TEST_CASE("every tiny checkpoint is listed") {
  std::set<std::string> folders;
  for (const auto& entry : std::filesystem::directory_iterator(fixture("models"))) {
    if (exists(entry.path() / "expected.json")) folders.insert(entry.path().filename());
  }
  CHECK(folders == std::set(tiny_models.begin(), tiny_models.end()));
}

TEST_CASE("logprobs and likeliest tokens agree with transformers") {
  const std::string name = GENERATE(from_range(tiny_models));
  const auto dtype = GENERATE(std::optional<DType>(), std::optional(DType::f32));
  CAPTURE(name, dtype.has_value());
  const TinyModel model(name, dtype);
  const std::vector<Logprobs> scored = model.score();
  CHECK(model.max_error(scored) < float32_tolerance);
  for (std::size_t i = 0; i < scored.size(); ++i)
    CHECK(scored[i].top.at(0).token == model.likeliest[i]);
}

TEST_CASE("a config in the hub's older spelling, less the class defaults, means the same") {
  int count = 0;
  for (const std::string& name : tiny_models) {
    CAPTURE(name);
    TinyModel model(name);
    const std::optional<std::string> older = model.folder.read_if_present("older_config.json");
    if (!older) continue;
    ++count;
    model.config = parse_model_config(*older);
    CHECK(model.max_error(model.score()) < float32_tolerance);
  }
  CHECK(count > 30);
}

TEST_CASE("chunks over scattered blocks, beside another sequence, give the same bits") {
  const std::string name = GENERATE(from_range(tiny_models));
  const auto [kv_dtype, int8] = GENERATE(table<DType, bool>(
      {{DType::f32, false}, {DType::f16, false}, {DType::f16, true}, {DType::fp8, false}}));
  CAPTURE(name, kv_dtype, int8);
  const TinyModel model(name);
  const std::vector<Logprobs> whole = model.score(make_cpu_device({1, kv_dtype, int8}));

  ModelRunner runner = model.runner(make_cpu_device({2, kv_dtype, int8}));
  const std::vector<BlockId> scattered{47, 3, 20, 0, 31, 9};
  std::vector<Logprobs> chunked;
  for (const int count : {1, 14, 1, 1, 37, 2, 33}) {
    StepPlan plan;
    add_segment(plan, std::span(model.tokens).last(5), 0, blocks_from(10));
    model.add_scores(plan, static_cast<int>(chunked.size()), count, scattered);
    for (const Logprobs& logprobs : run(runner, plan).scored) chunked.push_back(logprobs);
  }
  CHECK(chunked == whole);
}

TEST_CASE("a sequence goes on from copied blocks and a restored snapshot with the same bits") {
  const std::string name = GENERATE(from_range(tiny_models));
  CAPTURE(name);
  const TinyModel model(name);
  ModelRunner runner = model.runner();
  StepPlan first = model.scoring_plan();
  first.snapshots = {{.row = 15, .table_offset = 40}, {.row = 31, .table_offset = 41}};
  first.copies = {{0, 20}, {1, 21}};
  const std::vector<Logprobs> whole = run(runner, first).scored;

  const int cached = GENERATE(16, 32);
  StepPlan resumed{.restores = {{cached == 16 ? 40 : 41, 20}}};
  model.add_scores(resumed, cached, 89 - cached, blocks_from(20));
  CHECK(run(runner, resumed).scored == std::vector(whole.begin() + cached, whole.end()));
}

TEST_CASE("padded replays of recorded graphs give the same bits as eager steps") {
  const std::string name = GENERATE(from_range(tiny_models));
  CAPTURE(name);
  const TinyModel model(name);
  ModelRunner eager = model.runner();
  auto device = std::make_unique<GraphDevice>(exact_cpu());
  const GraphDevice& graphs = *device;
  ModelRunner replaying = model.runner(std::move(device));

  CHECK(graphs.num_graphs() == 3);  // Six slots never need the size of 16.
  CHECK(decode_shrinking_batch(model, replaying) == decode_shrinking_batch(model, eager));
  CHECK(graphs.replayed_rows == std::vector{8, 8, 4, 4, 4, 1});
}

TEST_CASE("ranks that sum their shards agree with transformers") {
  const std::string name = GENERATE(from_range(tiny_models));
  const TinyModel model(name);
  // A rank for each head replicates the KV heads, if they are grouped.
  for (const int size : std::set{2, most_ranks(model.config)}) {
    CAPTURE(name, size);
    const std::vector<StepResult> results = score_on_ranks(model, size);
    CHECK(model.max_error(results.front().scored) < float32_tolerance);
    CHECK(results.back().scored == results.front().scored);
  }
}

// The median, since a rounding may tip a router. Each layer rounds a key and a value at random.
TEST_CASE("an fp8 cache stays near transformers, on one rank and on two") {
  const std::string name = GENERATE(as<std::string>(), "llama", "gemma3_text", "gpt_oss",
                                    "gemma4_e_text", "deepseek_v3", "qwen3_5_moe_text");
  const TinyModel model(name);
  for (const int size : {1, 2}) {
    CAPTURE(name, size);
    const std::vector<StepResult> results = score_on_ranks(model, size, DType::fp8);
    const double error = model.median_error(results.front().scored);
    CHECK(error < 2 * rounding_of(DType::fp8));
    CHECK(error > float32_tolerance);
    CHECK(results.back().scored == results.front().scored);
  }
}

TEST_CASE("a stack of experts in a shape that the config does not imply is refused by name") {
  TinyModel model("qwen3_moe_stacked");
  std::get<ExpertsSpec>(model.config.sublayers[1].spec).routed.size += 8;
  CHECK_THROWS_WITH(model.runner(), contains("layers.0.mlp.experts.gate_up_proj has shape"));
}

}  // namespace troupe::test
