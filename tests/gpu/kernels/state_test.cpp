#include "model/layers/recurrent.hpp"
#include "tests/gpu/bench.hpp"

namespace troupe::test {
namespace {

/// Runs an op with state on these chunks, and returns its output.
using StateStep = std::function<checks::Rows(const std::vector<Chunk>& chunks)>;

StateStep load_convolution(const ConvolutionShape& shape, checks::Probe& probe) {
  const checks::Input in = probe.random_input(shape.channels, 1);
  const Buffer out = probe.device.allocate(checks::Probe::num_tokens, shape.channels);
  const Convolution convolution =
      probe.device.load_convolution({shape, probe.random_values(shape.channels * shape.taps, 1),
                                     probe.random_values(shape.channels, 1), shape.taps % 2 == 0});
  const int state = probe.add_state_layer(state_of(shape));
  probe.add_kv_layer({1, 1, 16});
  probe.reserve();
  return [=, &probe](const std::vector<Chunk>& chunks) {
    probe.upload(chunks);
    probe.device.convolve(probe.feed(in), convolution, state, out, probe.rows());
    return probe.read(out);
  };
}

/// `spoilt_gate` is an index into the table of gates, [tokens, gates].
StateStep load_scan(const ScanShape& shape, checks::Probe& probe, int spoilt_gate = -1,
                    float spoilt_value = 0) {
  const checks::Input qkv = probe.random_input(shape.qkv_width(), 1);
  Values values = probe.random_values(checks::Probe::num_tokens * shape.gates_width(), 2);
  if (spoilt_gate >= 0) values[spoilt_gate] = spoilt_value;
  const checks::Input gates = probe.load_input(values);
  const Buffer out = probe.device.allocate(checks::Probe::num_tokens, shape.value_width());
  const int heads = shape.num_heads;
  ScanSpec spec{shape, probe.random_values(heads, 0.125F), probe.random_values(heads, 1),
                probe.random_values(shape.kind == ScanKind::selective ? heads : 0, 1)};
  for (float& rate : spec.rate) rate += 0.25F;
  const Scan scan = probe.device.load_scan(spec);
  const int state = probe.add_state_layer(state_of(shape));
  probe.add_kv_layer({1, 1, 16});
  probe.reserve();
  return [=, &probe](const std::vector<Chunk>& chunks) {
    probe.upload(chunks);
    probe.device.scan(probe.feed(qkv), probe.feed(gates), scan, state, out, probe.rows());
    return probe.read(out);
  };
}

/// Chunks shorter than any convolution, snapshots in a chunk and in a decode row, and a restart.
checks::Rows run_ragged_steps(const StateStep& step) {
  const std::vector<std::vector<Chunk>> steps{{{0, 0, 21, Chunk::Snapshot{0, 2}}, {1, 0}},
                                              {{2, 1, 9}, {1, 1, 2}, {0, 21}},
                                              {{0, 22, 1, Chunk::Snapshot{22, 1}}, {2, 0}},
                                              {{1, 23, 3}, {2, 1}, {0, 23, 2}}};
  checks::Rows results;
  for (const std::vector<Chunk>& chunks : steps) results = checks::joined(results, step(chunks));
  return results;
}

TEST_CASE("convolutions of any size match the CPU over ragged steps") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const ConvolutionShape shape = GENERATE(ConvolutionShape{1, 2}, ConvolutionShape{24, 3},
                                          ConvolutionShape{128, 4}, ConvolutionShape{331, 8});
  CAPTURE(dtype, shape.channels);
  check_like_cpu(dtype, 1.1, [&](checks::Probe& probe) {
    return run_ragged_steps(load_convolution(shape, probe));
  });
}

TEST_CASE("scans of any size match the CPU over ragged steps") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const ScanKind kind = GENERATE(ScanKind::delta_rule, ScanKind::selective);
  const auto [key_heads, heads, key_size, value_size] = GENERATE(
      table<int, int, int, int>({{1, 1, 1, 1}, {2, 6, 5, 3}, {3, 3, 24, 8}, {1, 2, 131, 37}}));
  const ScanShape shape{kind, key_heads, heads, key_size, value_size};
  CAPTURE(dtype, kind, key_size);
  check_like_cpu(dtype, 1.1,
                 [&](checks::Probe& probe) { return run_ragged_steps(load_scan(shape, probe)); });
}

TEST_CASE("state is float32, so chunks give the same bits as a whole prompt") {
  const auto device = make_gpu(DType::bf16);
  checks::Probe probe(*device);
  const StateStep step = load_scan({ScanKind::delta_rule, 1, 2, 24, 8}, probe);
  checks::Rows chunked;
  for (const Chunk& chunk : {Chunk{0, 0, 7}, Chunk{0, 7}, Chunk{0, 8, 12}})
    chunked = checks::joined(chunked, step({chunk}));
  CHECK(chunked == step({{0, 0, 20}}));
}

TEST_CASE("a gate that is not finite spoils its sequence from there on, until it starts anew") {
  const auto device = make_gpu(DType::bf16);
  checks::Probe probe(*device);
  const auto [kind, gate] = GENERATE(table<ScanKind, int>(
      {{ScanKind::delta_rule, 0}, {ScanKind::delta_rule, 1}, {ScanKind::selective, 0}}));
  const float value = GENERATE(INFINITY, -INFINITY);
  CAPTURE(kind, gate, value);
  const ScanShape shape{kind, 1, 1, 8, 8};
  // Sequence 0 has token 10 at position 2.
  const StateStep step = load_scan(shape, probe, 10 * shape.gates_width() + gate, value);
  const checks::Rows rows = step({{0, 0, 4}, {1, 0, 4}});
  for (int row = 0; row < 8; ++row)
    CHECK((row == 2 || row == 3 ? all_nan(rows[row]) : all_finite(rows[row])));
  CHECK(all_nan(step({{0, 4}}).front()));
  CHECK(step({{0, 0}}).front() == rows.front());
}

}  // namespace
}  // namespace troupe::test
