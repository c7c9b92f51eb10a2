#include <thread>

#include "core/error.hpp"
#include "model/device/group_check.hpp"
#include "tests/gpu/bench.hpp"
#include "tests/gpu/emulation.hpp"
#include "tests/gpu/tiny_run.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

void check_left_clean() {
  const std::vector<std::string> violations = shim::violations();
  CAPTURE(violations);
  CHECK(violations.empty());
  CHECK(shim::live_resources() == 0);
}

void check_refused(const std::function<void()>& set_up, const std::string& cause,
                   const std::string& remedy) {
  CHECK_THROWS_AS(set_up(), SetupError);
  CHECK_THROWS_WITH(set_up(), contains(cause) && contains(remedy));
  check_left_clean();
}

TEST_CASE("a machine that cannot run the model gives a message that says what to change") {
  SECTION("no GPU") {
    const Emulation emulation({.num_gpus = 0});
    check_refused([] { make_gpus({}); }, "no GPU", "--device cpu");
  }
  SECTION("too few") {
    const Emulation emulation({.num_gpus = 3});
    check_refused([] { make_gpus({.first_gpu = 2, .num_ranks = 2}); }, "4 GPUs",
                  "--tensor-parallel-size");
  }
  SECTION("too old") {
    const Emulation emulation({.major = 7, .minor = 5});
    check_refused([] { make_gpus({}); }, "7.5", "--device cpu");
  }
  SECTION("too little memory to start") {
    const Emulation emulation({.memory_bytes = 1 << 20});
    check_refused([] { make_gpus({.num_ranks = 2}); }, "too little memory",
                  "--tensor-parallel-size");
  }
  SECTION("too little memory for the KV cache that was asked for") {
    const Emulation emulation;
    RunnerOptions options = tiny_options();
    options.num_blocks = 1 << 20;
    check_refused([&] { TinyModel("llama").runner(make_gpu(DType::f16), options); },
                  "too little memory", "--kv-cache-memory-bytes");
  }
  SECTION("too small a share of the memory") {
    const Emulation emulation;
    check_refused([] { make_gpus({.memory_utilization = 0.001}).at(0)->default_kv_bytes(); },
                  "KV cache", "--gpu-memory-utilization");
  }
  SECTION("a type or head size that has no kernels") {
    const Emulation emulation;
    check_refused([] { make_gpu(DType::f32); }, "float32", "--dtype");
    check_refused([] { make_gpu(DType::f16)->require_support({1, 1, 1024}); }, "1024",
                  "--device cpu");
  }
  SECTION("no link between the GPUs") {
    const Emulation emulation;
    shim::cut_links();
    check_refused([] { make_gpus({.num_ranks = 2}); }, "connected", "--tensor-parallel-size 1");
  }
}

TEST_CASE("a group whose links never come up is refused at the time-out") {
  const Emulation emulation({.fault = "links"});
  CHECK_THROWS_WITH(make_gpus({.num_ranks = 2, .collective_timeout = 200ms}),
                    contains("could not be connected: timed out"));
  // NCCL's call was left to its thread, which frees the ranks if it ever returns.
  while (shim::live_resources() < 2) std::this_thread::sleep_for(1ms);
  shim::set_fault("");
  while (shim::live_resources() > 0) std::this_thread::sleep_for(1ms);
  check_left_clean();
}

TEST_CASE("the KV cache fills the GPU to the share that it is given") {
  constexpr std::size_t total = 128 << 20;
  const Emulation emulation({.memory_bytes = total});
  RunnerOptions options = tiny_options();
  options.num_blocks.reset();
  const ModelRunner runner =
      TinyModel(GENERATE("llama", "qwen3_5_moe"))
          .runner(std::move(make_gpus({.first_gpu = 1, .memory_utilization = 0.5}).at(0)), options);
  CHECK(shim::used_bytes(0) == 0);
  CHECK(static_cast<double>(shim::used_bytes(1)) / total == Approx(0.5).margin(0.005));
}

TEST_CASE("a model's life breaks no rule and leaves nothing, and its decode steps replay graphs") {
  const auto [name, num_ranks, use_graphs, launches] =
      GENERATE(table<std::string, int, bool, std::size_t>({{"llama", 1, true, decode_steps},
                                                           {"llama", 1, false, 0},
                                                           {"llama", 2, true, 0},
                                                           {"nemotron_h", 1, true, decode_steps}}));
  const Emulation emulation({.num_gpus = 3, .multiprocessors = 132});
  const auto scored = score_on(
      make_gpus(
          {.first_gpu = 1, .num_ranks = num_ranks, .dtype = DType::f16, .use_graphs = use_graphs}),
      name);
  CHECK(TinyModel(name).max_error(scored.at(0)) < logprob_tolerance(DType::f16));
  CHECK(shim::graph_launches() == launches);
  check_left_clean();
}

TEST_CASE("a group's start-up check sums in the type that serves") {
  const Emulation emulation;
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  check_group(make_gpus({.num_ranks = 2, .dtype = dtype}));
  CHECK(shim::types_summed() == std::set{dtype});
  check_left_clean();
}

/// Two ranks, each with a row to add to the other's.
struct Pair {
  explicit Pair(Duration timeout)
      : ranks(make_gpus({.num_ranks = 2, .collective_timeout = timeout})) {
    for (const auto& rank : ranks) {
      inputs.push_back(load_input(*rank, {1, 2, static_cast<float>(inputs.size())}, 3));
      start(*rank, 1);
    }
  }

  std::future<Values> sum_on(int rank) {
    return std::async(std::launch::async, [&device = *ranks[rank], input = inputs[rank]] {
      device.all_reduce(feed(device, input), 1);
      return device.read(input.buffer, 1);
    });
  }

  void check_sum() {
    std::future<Values> other = sum_on(1);
    REQUIRE(sum_on(0).get() == Values{2, 4, 1});
    REQUIRE(other.get() == Values{2, 4, 1});
  }

  std::vector<std::unique_ptr<Device>> ranks;
  std::vector<Input> inputs;
};

TEST_CASE("a rank that is left waiting in a collective throws") {
  const Emulation emulation;
  const std::string mishap = GENERATE("abandoned", "abandoned by itself", "failed", "cut off");
  const bool connected = GENERATE(false, true);
  CAPTURE(mishap, connected);
  {
    Pair pair(1min);
    if (connected) pair.check_sum();
    std::future<Values> waiting = pair.sum_on(0);
    if (mishap == "abandoned") pair.ranks[1]->abandon();
    if (mishap == "abandoned by itself") pair.ranks[0]->abandon();
    if (mishap == "cut off") shim::cut_links();
    if (mishap == "failed") {
      shim::fail_gpu(1);
      CHECK_THROWS(pair.ranks[1]->synchronize());
    }
    CHECK_THROWS_WITH(waiting.get(), contains(mishap == "cut off" ? "NCCL failed" : "has gone"));
  }
  check_left_clean();
}

TEST_CASE("a long step's sums wait in the stream, but only 32 at once") {
  const Emulation emulation;
  {
    Pair pair(1min);
    const auto sum_often = [&](int rank) {
      Device& device = *pair.ranks[rank];
      const Buffer buffer = feed(device, pair.inputs[rank]);
      for (int sum = 0; sum < 100; ++sum) device.all_reduce(buffer, 1);
      return device.read(buffer, 1);
    };
    std::future<Values> other = std::async(std::launch::async, sum_often, 1);
    CHECK(sum_often(0) == Values{0x1p100F, 0x1p101F, 0x1p99F});
    other.get();
    CHECK(shim::most_sums_in_flight() == 32);
  }
  check_left_clean();
}

TEST_CASE("a rank whose peer never comes to a collective times out") {
  const Emulation emulation;
  {
    Pair pair(500ms);
    if (GENERATE(false, true)) pair.check_sum();
    CHECK_THROWS_WITH(pair.sum_on(0).get(), contains("timed out"));
    CHECK_THROWS_WITH(pair.sum_on(1).get(), contains("has gone"));
  }
  check_left_clean();
}

TEST_CASE("drawn tokens reach the host while later work is still in the stream") {
  const Emulation emulation;
  const auto device = make_gpu(DType::f16);
  const Input logits = load_input(*device, {1, 3, 2}, 3);
  start(*device, 1);
  const std::array tasks{SampleTask{.temperature = 0}};
  std::vector<DrawnToken> results(1);
  device->sample(feed(*device, logits), {.tasks = tasks, .num_tokens = 3}, results);
  feed(*device, logits);
  CHECK_FALSE(device->has_sampled());
  device->finish_sampling();
  CHECK(results.front().token == 1);
  CHECK(shim::work_pending() == 1);
  CHECK(device->has_sampled());
}

TEST_CASE("a lone GPU that faults fails its step") {
  const Emulation emulation;
  {
    const TinyModel model("gpt2");
    ModelRunner runner = model.runner(make_gpu(DType::bf16));
    shim::fail_gpu(0);
    CHECK_THROWS_WITH(run(runner, model.scoring_plan()), contains("GPU fault"));
  }
  check_left_clean();
}

}  // namespace
}  // namespace troupe::test
