#include "tests/gpu/coded_references.hpp"

namespace troupe::test {
namespace {

using Verdict = FastPathVerdict::Kind;

/// A GPU that multiplies FP8 by FP8 rounds the rows first, which tests/gpu/fast_paths_test.cpp
/// covers.
bool rounds_rows(const WatchedGpu& gpu, int rows) {
  return rows > 16 && gpu.paths(Verdict::passed).contains("fp8_cublaslt");
}

TEST_CASE("each fast format matches float64 in one tile of rows, in several, and in slabs") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  // Each has a last step that is short, and one has more steps than a block has warps.
  const auto [name, inputs] =
      GENERATE(table<std::string, int>({{"Q4_0", 32},
                                        {"Q4_K", 544},
                                        {"MXFP4", 160},
                                        {"NVFP4", 224},
                                        {"int4 by 128", 288},
                                        {"int4 with zero points", 352},
                                        {"int4 by row, with zero points", 96},
                                        {"FP8 in blocks", 272},
                                        {"FP8 by row", 1104}}));
  CAPTURE(dtype, name);
  constexpr int most = 65;
  constexpr int outputs = 44;
  RandomPieces pieces;
  const std::vector parts{pieces.make(name, 30, inputs), pieces.make(name, outputs - 30, inputs)};
  const Values in = exact_values(most * inputs, 1);
  const std::vector<Expected> expected = coded_product(in, parts, dtype);
  const WatchedGpu gpu({.dtype = dtype});
  Device& device = *gpu.device;
  const Input input = load_input(device, in, inputs);
  const Matrix matrix = device.load_matrix({parts});
  const Buffer out = device.allocate(most, outputs, Precision::float32);
  start(device, most);
  REQUIRE(gpu.causes().empty());
  REQUIRE(gpu.paths(Verdict::passed)
              .contains(name.starts_with("FP8") ? "fp8_products" : "4bit_products"));
  for (const int rows : {1, 9, 33, most}) {
    CAPTURE(rows);
    device.linear(feed(device, input), matrix, out, rows);
    check_close(device.read(out, rows), {expected.begin(), expected.begin() + rows * outputs});
  }
}

TEST_CASE("the fast kernels decode every FP8 and FP4 code exactly") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const std::string name = GENERATE("FP8 by row", "MXFP4", "Q4_0");
  CAPTURE(dtype, name);
  constexpr int size = 32;
  constexpr int rows = 16;
  const Codec codec = real_codec(name);
  RandomCodes codes(codec, size, size, 1);
  for (int output = 0; output < size; ++output) {
    CodedRow& row = codes.row(output);
    row.scales = {2};
    for (int input = 0; input < size; ++input) {
      const int code = (output * rows + input + (codec.bits == 4 ? output : 0)) % (1 << codec.bits);
      row.codes[input] = code % 0x80 == 0x7F ? 0 : code;  // Importers refuse NaN.
    }
  }
  const Values weights = decoded({codes.view()});
  Values in(rows * size);
  Values expected;
  for (int row = 0; row < rows; ++row) {
    in[row * size + row] = 1;
    for (int output = 0; output < size; ++output) expected.push_back(weights[output * size + row]);
  }
  const auto device = make_gpu(dtype);
  const Input input = load_input(*device, in, size);
  const Matrix matrix = device->load_matrix({{codes.view()}});
  const Buffer out = device->allocate(rows, size);
  start(*device, rows);
  device->linear(feed(*device, input), matrix, out, rows);
  CHECK(device->read(out, rows) == expected);
}

TEST_CASE("in a fast product, through a graph, an infinite input spoils only its own row",
          "[sanitizer]") {
  const int rows = GENERATE(3, 20);
  const std::string name = GENERATE("int4 by 128", "FP8 by row", "FP8 in blocks");
  CAPTURE(rows, name);
  constexpr int inputs = 256;
  constexpr int outputs = 32;
  RandomPieces pieces;
  const TensorView view = pieces.make(name, outputs, inputs);
  Values in = exact_values(rows * inputs, 1);
  const Values finite(in.begin(), in.end() - inputs);
  in.back() = INFINITY;
  const WatchedGpu gpu({});
  Device& device = *gpu.device;
  const Input input = load_input(device, in, inputs);
  const Matrix matrix = device.load_matrix({{view}});
  const Buffer out = device.allocate(rows, outputs);
  start(device, rows);
  device.begin_graph();
  device.linear(feed(device, input), matrix, out, rows);
  device.replay(device.end_graph());
  const Values found = device.read(out, rows);
  CHECK(gpu.causes().empty());
  const DType coarsest = rounds_rows(gpu, rows) ? DType::fp8 : DType::bf16;
  check_close({found.begin(), found.end() - outputs},
              rounded(coded_product(finite, {view}, coarsest), DType::bf16));
  for (const float value : std::span(found).last(outputs)) CHECK_FALSE(std::isfinite(value));
}

TEST_CASE("a matrix that the fast kernels cannot read is left to the simple ones") {
  RandomPieces pieces;
  const std::vector<MatrixSpec> specs{
      {{pieces.make("Q6_K", 32, 256)}},
      {{pieces.make("IQ4_NL", 32, 64)}},
      {{pieces.make("int4 by 16", 32, 64)}},
      {{pieces.make("Q4_0", 32, 48)}},
      {{pieces.make("Q4_0", 34, 64)}},
      {{pieces.make("int4 by 128", 32, 256, true)}},
      {{pieces.make("Q4_0", 32, 64), pieces.make("MXFP4", 32, 64)}},
      {.parts = {pieces.make("Q4_0", 36, 64)}, .gate = pieces.make("Q4_0", 36, 64)}};
  const WatchedGpu gpu({});
  for (const MatrixSpec& spec : specs) gpu.device->load_matrix(spec);
  CHECK(gpu.verdicts.empty());
}

TEST_CASE("fast experts match float64, with few picks each and with more than a tile",
          "[sanitizer]") {
  const auto [name, dtype] =
      GENERATE(table<std::string, DType>({{"floats", DType::bf16},
                                          {"floats", DType::f16},
                                          {"MXFP4", DType::bf16},
                                          {"FP8 in blocks", DType::f16},
                                          {"int4 with zero points", DType::f16}}));
  CAPTURE(name, dtype);
  constexpr int count = 3;
  constexpr int width = 288;  // Three stages, of which the last is short.
  constexpr int size = 32;
  constexpr int most = 80;
  RandomPieces pieces;
  std::vector<MatrixSpec> ups(count);
  for (int expert = 0; expert < count; ++expert) {
    ups[expert] = {.parts = {pieces.make(name, size, width)},
                   .bias = random_values(size, expert + 1),
                   .activation = Activation::relu};
  }
  // Each expert ends by copying its results nine times, which takes two blocks of outputs.
  Values copier(width * size);
  for (int output = 0; output < width; ++output) copier[output * size + output % size] = 1;
  const Values in = exact_values(most * width, 1);
  Values scores(most * count, -200);
  std::vector<Expected> expected;
  for (int row = 0; row < most; ++row) {
    const int expert = row % 9 == 1 ? 0 : 2;
    scores[row * count + expert] = 0;
    const Values own(&in[row * width], &in[row * width] + width);
    std::vector<Expected> results = coded_product(own, ups[expert].parts, dtype);
    for (int at = 0; at < size; ++at) results[at].value += ups[expert].bias[at];
    for (int at = 0; at < width; ++at) {
      expected.push_back(activate(Activation::relu, rounded(results[at % size], dtype)));
    }
  }

  const WatchedGpu gpu({.dtype = dtype});
  Device& device = *gpu.device;
  const Stack up = device.load_stack(count, [&](int expert) { return ups[expert]; });
  const Stack down =
      device.load_stack(count, [&](int) { return MatrixSpec{{view_of(copier, size)}}; });
  const Mixture mixture =
      device.load_mixture({{count, 1}, Values(count), Values(count, 1)}, up, down, most);
  const Input hidden = load_input(device, in, width);
  const Input logits = load_input(device, scores, count);
  start(device, most);
  REQUIRE(gpu.causes().empty());
  REQUIRE(gpu.paths(Verdict::passed).contains("experts"));
  for (const int rows : {1, 21, most}) {
    CAPTURE(rows);
    device.mix_experts(feed(device, hidden), feed(device, logits), mixture, hidden.buffer, rows);
    check_close(device.read(hidden.buffer, rows),
                {expected.begin(), expected.begin() + rows * width});
  }
}

}  // namespace
}  // namespace troupe::test
