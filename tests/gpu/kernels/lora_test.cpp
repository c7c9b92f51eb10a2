#include <deque>

#include "cpu/cpu_device.hpp"
#include "model/checks/self_check.hpp"
#include "model/device/low_rank.hpp"
#include "tests/gpu/bench.hpp"
#include "tests/support/random_codes.hpp"

namespace troupe::test {
namespace {

struct AdaptedCase {
  bool is_gated = false;
  bool is_coded = false;
  Precision precision = Precision::usual;
};

/// A graph is recorded while the slots are empty. It is replayed with two adapters, and again once
/// one has been replaced and the other removed.
checks::Rows replay_with_adapters(const AdaptedCase& tried, checks::Probe& probe) {
  constexpr int inputs = 288;
  constexpr int outputs = 45;
  Device& device = probe.device;
  std::deque<Values> values;
  const auto factor = [&](int rows, int cols) {
    return view_of(values.emplace_back(probe.random_weights(rows, cols)), cols);
  };
  const RandomCodes codes(real_codec("Q4_0"), outputs, inputs, 1);
  MatrixSpec spec{.parts = {tried.is_coded ? codes.view() : factor(outputs, inputs)},
                  .bias = probe.random_values(outputs, 1),
                  .activation = Activation::silu};
  if (tried.is_gated) spec.gate = factor(outputs, inputs);
  const Matrix matrix = device.load_matrix(spec);
  const checks::Input input = probe.random_input(inputs, 1);
  const Buffer out = device.allocate(checks::Probe::num_tokens, outputs, tried.precision);
  const auto update = [&](int rank) {
    return LowRankUpdate{
        matrix,
        {factor(rank, inputs), factor(3, inputs)},
        {{false, 2, 0, factor(20, rank), 2}, {tried.is_gated, 25, rank, factor(20, 3), -1}}};
  };
  device.reserve_adapters({2, 17, checks::Probe::history, {{matrix, 2}}});
  probe.reserve();

  const auto forward = [&] { device.linear(probe.feed(input), matrix, out, probe.rows()); };
  const std::vector<Chunk> chunks{{0, 0}, {1, 1}, {2, 2}};
  std::optional<Graph> graph;
  probe.upload(chunks);
  if (!device.graph_sizes().empty()) {
    device.begin_graph();
    forward();
    graph = device.end_graph();
  }
  const auto step = [&](std::vector<int> slots) {
    probe.sequence_adapters = std::move(slots);
    probe.upload(chunks);
    graph ? device.replay(*graph) : forward();
    return probe.read(out);
  };
  device.load_adapter(0, {update(17)});
  device.load_adapter(1, {update(4)});
  const checks::Rows first = step({1, -1, 0});
  device.load_adapter(0, {update(1)});
  device.load_adapter(1, {});
  return checks::joined(first, step({0, 0, 1}));
}

TEST_CASE("a graph replays a product with whichever adapters its rows then have") {
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  const AdaptedCase tried =
      GENERATE(AdaptedCase{}, AdaptedCase{.is_gated = true}, AdaptedCase{.is_coded = true},
               AdaptedCase{.precision = Precision::float32});
  CAPTURE(dtype, tried.is_gated, tried.is_coded, tried.precision);
  check_like_cpu(dtype, 6,
                 [&](checks::Probe& probe) { return replay_with_adapters(tried, probe); });
}

TEST_CASE("the CUDA device passes the start-up check of adapters") {
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  const ModelConfig config = parse_model_config(
      R"({"model_type": "llama", "vocab_size": 64, "hidden_size": 64, "intermediate_size": 64,
          "num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 1024})");
  const auto cpu = make_cpu_device({.threads = 1, .kv_dtype = DType::f32});
  CHECK_NOTHROW(check_device(*make_gpu(dtype), *cpu, config, dtype, /*tries_adapters=*/true));
}

}  // namespace
}  // namespace troupe::test
