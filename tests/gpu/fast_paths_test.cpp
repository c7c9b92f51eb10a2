#include "tests/gpu/coded_references.hpp"
#include "tests/gpu/emulation.hpp"

namespace troupe::test {
namespace {

using enum FastPathVerdict::Kind;

constexpr int tried_inputs = 256;
constexpr int tried_outputs = 48;
constexpr int tried_rows = 21;

/// Multiplies `in` by two matrices of one shape, and checks each result against that of `seen`.
void check_two_matrices(Device& device, const std::string& codec, const Values& in,
                        const Values& seen) {
  RandomPieces pieces;
  const std::array views{pieces.make(codec, tried_outputs, tried_inputs),
                         pieces.make(codec, tried_outputs, tried_inputs)};
  const std::array matrices{device.load_matrix({{views[0]}}), device.load_matrix({{views[1]}})};
  const Input input = load_input(device, in, tried_inputs);
  const std::array outs{device.allocate(tried_rows, tried_outputs),
                        device.allocate(tried_rows, tried_outputs)};
  start(device, tried_rows);
  device.begin_graph();
  for (const int i : {0, 1}) device.linear(feed(device, input), matrices[i], outs[i], tried_rows);
  device.replay(device.end_graph());
  for (const int i : {0, 1}) {
    check_close(device.read(outs[i], tried_rows),
                rounded(coded_product(seen, {views[i]}, DType::f16), DType::f16));
  }
  CHECK(shim::violations().empty());
}

/// By search. A tie goes to the even code.
float nearest_fp8(float value) {
  int best = 0;
  for (int code = 1; code < 0x7F; ++code) {
    const float miss = std::abs(from_e4m3(code) - std::abs(value));
    const float least = std::abs(from_e4m3(best) - std::abs(value));
    if (miss < least || (miss == least && code % 2 == 0)) best = code;
  }
  return std::copysign(from_e4m3(best), value);
}

TEST_CASE("on compute capability 9.0, rows are rounded to FP8 for cuBLASLt, by row or by span") {
  const std::string codec = GENERATE("FP8 by row", "FP8 in blocks");
  CAPTURE(codec);
  const int span = codec == "FP8 by row" ? tried_inputs : 128;
  Values in = exact_values(tried_rows * tried_inputs, 1);
  Values seen(in.size());
  for (int at = 0; at < std::ssize(in); ++at) {
    // A span's greatest element is 448 of its unit, and the last row is zeros.
    const float unit =
        at / tried_inputs == tried_rows - 1 ? 0 : std::ldexp(1.0F, -9 - at / span % 5);
    const float units = at % span == 5 ? -448 : in[at] * 256;
    in[at] = units * unit;
    seen[at] = nearest_fp8(units) * unit;
  }
  const Emulation emulation({.major = 9, .minor = 0});
  const WatchedGpu gpu({.dtype = DType::f16});
  check_two_matrices(*gpu.device, codec, in, seen);
  CHECK(gpu.paths(passed).contains("fp8_cublaslt"));
  CHECK(shim::fp8_products() == 1 + 2);  // The two have one shape, so only the first is checked.
}

TEST_CASE("rows are not rounded to FP8 for a product whose results are float32") {
  const Emulation emulation({.major = 9, .minor = 0});
  const WatchedGpu gpu({.dtype = DType::f16});
  Device& device = *gpu.device;
  RandomPieces pieces;
  const TensorView view = pieces.make("FP8 by row", tried_outputs, tried_inputs);
  const Values in = exact_values(tried_rows * tried_inputs, 1);
  const Matrix head = device.load_matrix({{view}});
  const Input input = load_input(device, in, tried_inputs);
  const Buffer logits = device.allocate(tried_rows, tried_outputs, Precision::float32);
  start(device, tried_rows);
  REQUIRE(gpu.paths(passed).contains("fp8_cublaslt"));
  device.linear(feed(device, input), head, logits, tried_rows);
  check_close(device.read(logits, tried_rows), coded_product(in, {view}, DType::f16));
  CHECK(shim::fp8_products() == 1);  // That of the check.
}

TEST_CASE("a fast product that is wrong or missing is reported, and the right result is served") {
  const auto [fault, codec, path, cause] =
      GENERATE(table<std::string, std::string, std::string, std::string>(
          {{"mma", "int4 by 128", "4bit_products", "differs from the simple kernel's"},
           {"fp8_scales", "FP8 by row", "fp8_cublaslt", "differs from the simple kernel's"},
           {"fp8_scales", "FP8 in blocks", "fp8_cublaslt", "differs from the simple kernel's"},
           {"fp8_missing", "FP8 by row", "fp8_cublaslt", "has no algorithm"}}));
  CAPTURE(fault, codec);
  const Emulation emulation({.major = 9, .minor = 0, .fault = fault});
  const WatchedGpu gpu({.dtype = DType::f16});
  const Values in = exact_values(tried_rows * tried_inputs, 1);
  check_two_matrices(*gpu.device, codec, in, in);
  CHECK(gpu.paths(failed).contains(path));
  CHECK_THAT(gpu.causes(), contains("48 by 256") && contains(cause));
}

TEST_CASE("with simple kernels, no fast path is tried, and each is reported") {
  const Emulation emulation({.major = 9, .minor = 0, .fault = "mma"});
  const WatchedGpu gpu({.dtype = DType::f16, .simple_kernels = true});
  const Values in = exact_values(tried_rows * tried_inputs, 1);
  check_two_matrices(*gpu.device, "FP8 in blocks", in, in);
  CHECK(gpu.paths(forbidden).contains("fp8_products"));
  CHECK(gpu.paths(forbidden).contains("fp8_cublaslt"));
  CHECK(gpu.paths(passed).empty());
  CHECK(shim::fp8_products() == 0);
}

TEST_CASE("wrong fast experts give way to the simple kernel") {
  constexpr int size = 32;
  Values identity(size * size);
  for (int at = 0; at < size; ++at) identity[at * size + at] = 1;
  const Emulation emulation({.fault = "mma"});
  const WatchedGpu gpu({});
  Device& device = *gpu.device;
  const Stack stack =
      device.load_stack(1, [&](int) { return MatrixSpec{{view_of(identity, size)}}; });
  const Mixture mixture = device.load_mixture({{1, 1}, {0}, {1}}, stack, stack, 1);
  const Values in = exact_values(size, 1);
  const Input hidden = load_input(device, in, size);
  const Input logits = load_input(device, {0}, 1);
  start(device, 1);
  device.mix_experts(feed(device, hidden), feed(device, logits), mixture, hidden.buffer, 1);
  CHECK(device.read(hidden.buffer, 1) == in);
  CHECK(gpu.paths(failed).contains("experts"));
}

TEST_CASE("a fast path that crashes the GPU stops the start, and names the flag that avoids it") {
  const Emulation emulation({.fault = "mma_crash"});
  RandomPieces pieces;
  const auto load = [&] { WatchedGpu({}).device->load_matrix({{pieces.make("Q4_0", 32, 32)}}); };
  CHECK_THROWS_WITH(load(),
                    contains("4bit_products crashed GPU 0") && contains("--simple-kernels"));
}

}  // namespace
}  // namespace troupe::test
