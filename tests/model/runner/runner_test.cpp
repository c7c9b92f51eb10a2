#include <future>

#include "model/device/group_check.hpp"
#include "tests/model/test_devices.hpp"
#include "tests/model/tiny_model.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {

TEST_CASE("LongRoPE takes its short factors when the context is no longer than the original") {
  TinyModel model("phi3_long");
  const boost::json::value expected = parse_json(model.folder.read("expected.json"));
  model.logprobs.clear();
  for (const auto& x : expected.at("short_logprobs").as_array())
    model.logprobs.push_back(x.as_double());
  RunnerOptions options = tiny_options();
  options.max_positions = model.config.default_positions();
  CHECK(options.max_positions == 40);
  CHECK(model.max_error(model.score(exact_cpu(), options)) < float32_tolerance);
}

TEST_CASE("a multimodal Gemma 3 loads under the names that its class has in memory") {
  struct Renamed final : Weights {
    static std::string stored(const std::string& name) {
      const std::string root = "model.language_model.";
      return name.starts_with(root) ? "language_model.model." + name.substr(root.size()) : "";
    }
    bool contains(const std::string& name) const override { return inner->contains(stored(name)); }
    std::optional<TensorShape> shape_of(const std::string& name) const override {
      return inner->shape_of(stored(name));
    }
    Tensor matrix_at(const std::string& name, const TensorShape& shape, int index) const override {
      return inner->matrix_at(stored(name), shape, index);
    }
    std::vector<float> floats(const std::string& name, const TensorShape& shape) const override {
      return inner->floats(stored(name), shape);
    }
    std::unique_ptr<Weights> inner;
  };
  TinyModel model("gemma3");
  auto renamed = std::make_unique<Renamed>();
  renamed->inner = std::move(model.weights);
  model.weights = std::move(renamed);
  CHECK(model.max_error(model.score()) < float32_tolerance);
}

TEST_CASE("a stored head that differs from the embedding is used though the config ties them") {
  TinyModel model("llama");
  model.config.tied_embeddings = true;
  CHECK(model.max_error(model.score()) < float32_tolerance);
}

TEST_CASE("a forked choice goes on from the copy of its partial block as if it were alone") {
  const TinyModel model("llama");
  const auto start = [&](int slot) {
    return start_of(Slot{slot}, {.logprobs = 2}, model.prompt(20), slot);
  };

  ModelRunner alone = model.runner();
  StepPlan prefill;
  add_start(prefill, start(1), blocks_from(0));
  const DrawnToken first = alone.run(prefill).drawn.at(0);
  StepPlan decode;
  add_decode(decode, Slot{1}, 20, blocks_from(0));
  const DrawnToken second = alone.run(decode).drawn.at(0);

  ModelRunner forked = model.runner();
  StepPlan fork{.starts = {start(1)}, .copies = {{1, 30}}};
  add_start(fork, start(0), blocks_from(0));
  fork.draws.push_back({19, Slot{1}});
  CHECK(forked.run(fork).drawn.at(1).logprobs == first.logprobs);
  StepPlan both;
  add_decode(both, Slot{0}, 20, blocks_from(0));
  add_decode(both, Slot{1}, 20, std::vector<BlockId>{0, 30});
  CHECK(forked.run(both).drawn.at(1).logprobs == second.logprobs);
}

TEST_CASE("padding may be larger than the largest plan") {
  const TinyModel model("gpt2");
  RunnerOptions options = tiny_options();
  options.max_rows = options.max_slots = 2;
  ModelRunner runner = model.runner(std::make_unique<GraphDevice>(exact_cpu()), options);
  std::vector<Logprobs> scored;
  for (int position = 0; position < std::ssize(model.logprobs); ++position) {
    StepPlan plan;
    model.add_scores(plan, position, 1, blocks_from(0));
    model.add_scores(plan, position, 1, blocks_from(8));
    scored.push_back(runner.run(plan).scored.at(1));
  }
  CHECK(model.max_error(scored) < float32_tolerance);
}

TEST_CASE("a rank that waits for one that has gone throws once the group is abandoned") {
  auto devices = make_cpu_ranks({.threads = 1}, 2);
  const Buffer buffer = devices[0]->allocate(1, 16);
  auto waiting = std::async(std::launch::async, [&] { devices[0]->all_reduce(buffer, 1); });
  CHECK(waiting.wait_for(std::chrono::milliseconds(5)) == std::future_status::timeout);
  devices[1]->abandon();
  CHECK_THROWS_WITH(waiting.get(), contains("another rank has left"));
}

TEST_CASE("ranks that sum pass the start-up check, and devices that do not are refused") {
  CHECK_NOTHROW(check_group(make_cpu_ranks({.threads = 1}, 3)));
  const std::array strangers{exact_cpu(), exact_cpu()};
  CHECK_THROWS_WITH(check_group(strangers), contains("all_reduce") && contains("gave 0 for 1"));
}

TEST_CASE("a number of ranks that cuts across heads or KV groups is refused") {
  const TinyModel model("llama");
  const int size = GENERATE(3, 4, 12);
  CHECK_THROWS_WITH(require_divisible(model.config, size),
                    contains("6 heads and 2 KV heads; the sizes that do are 1, 2, 6"));
}

TEST_CASE("MLP columns that do not divide evenly are still covered once") {
  int next = 0;
  for (int rank = 0; rank < 4; ++rank) {
    const Share columns = Shard{rank, 4}.share_of(50);
    CHECK(columns.first == next);
    next += columns.count;
  }
  CHECK(next == 50);
}

TEST_CASE("tied embeddings are loaded once") {
  const auto count_matrices = [](const TinyModel& model) {
    WrappedDevice device(exact_cpu());
    model.load_onto(device);
    return device.input_sizes.size();
  };
  CHECK(count_matrices(TinyModel("llama")) == 2 + 2 * 4);
  CHECK(count_matrices(TinyModel("llama_biased")) == 1 + 2 * 4);
}

TEST_CASE("the head, tied or not, takes its inputs' sizes from the last norm") {
  const auto [name, head] = GENERATE(table<std::string, int>({{"llama", 1}, {"llama_biased", 0}}));
  const TinyModel model(name);
  WrappedDevice device(exact_cpu());
  model.load_onto(device);
  std::vector<std::vector<float>> expected(device.input_sizes.size());
  expected.at(head) = model.weights->vector("model.norm.weight", model.config.hidden_size);
  CHECK(device.input_sizes == expected);
}

TEST_CASE("logits are computed only where they are asked for, in the device's slices") {
  TinyModel model("llama_biased");
  const auto slices_of = [&](const StepPlan& plan, LogitSlice slice = {}) {
    auto device = std::make_unique<WrappedDevice>(exact_cpu());
    device->slice = slice;
    const WrappedDevice& seen = *device;
    ModelRunner runner = model.runner(std::move(device));
    runner.run(plan);
    return seen.slices;
  };
  StepPlan chunk;
  add_segment(chunk, model.prompt(40), 0, blocks_from(0));
  CHECK(slices_of(chunk).empty());
  CHECK(slices_of(model.scoring_plan()) == std::vector{64, 25});

  model.config.vocab_size = 1 << 17;  // Half a MiB a row.
  model.weights = make_random_weights(model.config, DType::bf16);
  CHECK(slices_of(model.scoring_plan()) == std::vector{32, 32, 25});
  CHECK(slices_of(model.scoring_plan(), {256, 40 << 20}) == std::vector{80, 9});
}

TEST_CASE("the KV cache's bytes include the padding block") {
  const TinyModel model("llama");
  constexpr int block_bytes = 2 * 2 * 2 * 16 * block_size * 4;  // Layers, K and V, heads, size.
  RunnerOptions options = tiny_options();
  options.kv_bytes = 10 * block_bytes + 1;
  CHECK(model.runner(exact_cpu(), options).num_blocks() == 48);
  options.num_blocks.reset();
  CHECK(model.runner(exact_cpu(), options).num_blocks() == 9);
  options.kv_bytes = block_bytes;
  CHECK_THROWS_WITH(model.runner(exact_cpu(), options), contains("--kv-cache-memory-bytes"));
}

TEST_CASE("a head size that the device lacks is refused before any weights are read") {
  TinyModel model("llama");
  std::get<AttentionSpec>(model.config.sublayers[2].spec).head_size =
      72;  // No tensor of the checkpoint has the shape that this implies.
  CHECK_THROWS_WITH(model.runner(), contains("head size is 72"));
}

TEST_CASE("a plan that would reach outside the device's memory fails a check") {
  const TinyModel model("gpt2");
  ModelRunner runner = model.runner();
  StepPlan plan = model.scoring_plan();
  SECTION("a token") {
    plan.tokens[3] = model.config.vocab_size;
  }
  SECTION("the padding block") {
    plan.block_tables[0] = runner.num_blocks();
  }
  SECTION("a short block table") {
    plan.block_tables.pop_back();
  }
  SECTION("a block to restore from") {
    plan.restores.push_back({no_block, 0});
  }
  SECTION("a snapshot's row") {
    plan.snapshots.push_back({.row = static_cast<int>(plan.tokens.size())});
  }
  SECTION("a row") {
    plan.scores.back().row += 1;
  }
  SECTION("an empty slot") {
    plan.draws.push_back({0, Slot{0}});
  }
  CHECK_THROWS_AS(runner.run(plan), std::logic_error);
}

}  // namespace troupe::test
