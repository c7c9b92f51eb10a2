#include "core/error.hpp"
#include "tests/gpu/coded_references.hpp"

namespace troupe::test {
namespace {

/// One row and the most that meet the codes directly, and the fewest that do not.
constexpr std::array tried_row_counts{1, 8, 9};
constexpr int most_rows = tried_row_counts.back();

/// Runs a matrix on each count of rows. `expected` is for the most.
void check_linear(DType dtype, const MatrixSpec& spec, const Values& in,
                  const std::vector<Expected>& expected, Precision precision = Precision::usual) {
  const auto device = make_gpu(dtype);
  const int outputs = static_cast<int>(expected.size()) / most_rows;
  const Input input = load_input(*device, in, static_cast<int>(spec.parts.front().cols));
  const Matrix matrix = device->load_matrix(spec);
  const Buffer out = device->allocate(most_rows, outputs, precision);
  start(*device, most_rows);
  for (const int rows : tried_row_counts) {
    CAPTURE(rows);
    device->linear(feed(*device, input), matrix, out, rows);
    check_close(device->read(out, rows), {expected.begin(), expected.begin() + rows * outputs});
  }
}

TEST_CASE("every codec's weights are looked up and multiplied by, in ragged rows and any order") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const auto [inputs, is_reordered] =
      GENERATE(table<int, bool>({{512, false}, {299, false}, {299, true}, {3, false}}));
  const auto device = make_gpu(dtype);
  const Values in = exact_values(most_rows * inputs, 1);
  const Input input = load_input(*device, in, inputs);
  const Buffer embedded = device->allocate(most_rows, inputs);
  const Buffer logits = device->allocate(most_rows, most_rows, Precision::float32);
  RandomPieces pieces;
  std::vector<std::tuple<std::string, TensorView, Matrix>> loaded;
  for (const auto& [name, codec] : real_codecs()) {
    const TensorView view = pieces.make(codec, most_rows, inputs, is_reordered);
    loaded.emplace_back(name, view, device->load_matrix({.parts = {view}, .embedding_scale = 2}));
  }
  start(*device, most_rows);
  for (const auto& [name, view, matrix] : loaded) {
    CAPTURE(dtype, inputs, is_reordered, name);
    // No term of a weight is above 1, and a GPU may fuse the last two steps.
    std::vector<Expected> expected;
    for (const double weight : decoded({view})) expected.push_back({2 * weight, 4 * rounding});
    device->embed(matrix, std::nullopt, embedded, most_rows);
    check_close(device->read(embedded, most_rows), expected);

    expected = coded_product(in, {view}, dtype);
    for (const int rows : tried_row_counts) {
      CAPTURE(rows);
      device->linear(feed(*device, input), matrix, logits, rows);
      check_close(device->read(logits, rows),
                  {expected.begin(), expected.begin() + rows * most_rows});
    }
  }
}

TEST_CASE("a matrix's parts and gate may each have a codec and an order, or be floats") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const std::string gate = GENERATE("Q4_K", "floats");
  CAPTURE(dtype, gate);
  constexpr int inputs = 77;
  constexpr int outputs = 21;
  RandomPieces pieces;
  const MatrixSpec spec{
      .parts = {pieces.make("Q3_K", 3, inputs), pieces.make("floats", 5, inputs),
                pieces.make("int4 by 16", 6, inputs, true), pieces.make("Q5_1", 7, inputs, true)},
      .bias = random_values(outputs, 2),
      .gate = pieces.make(gate, outputs, inputs),
      .activation = Activation::silu};
  const Values in = exact_values(most_rows * inputs, 1);
  std::vector<Expected> expected = rounded(coded_product(in, spec.parts, dtype), dtype);
  const std::vector<Expected> gates = rounded(coded_product(in, {*spec.gate}, dtype), dtype);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i].value += spec.bias[i % outputs];
    expected[i] = times(activate(spec.activation, gates[i]), expected[i]);
  }
  check_linear(dtype, spec, in, rounded(expected, dtype));
}

TEST_CASE("a rank's share of a quantized matrix is every other row, from a later span or group") {
  const auto [name, first] = GENERATE(
      table<std::string, int>({{"Q6_K", 256}, {"NVFP4", 48}, {"FP8 by row", 37}, {"MXFP4", 96}}));
  CAPTURE(name);
  constexpr int inputs = 64;
  RandomPieces pieces;
  const TensorView share = pieces.make(name, 14, 384).every_other_row(1).slice_cols(first, inputs);
  const Values in = exact_values(most_rows * inputs, 1);
  check_linear(DType::f16, {{share}}, in,
               rounded(coded_product(in, {share}, DType::f16), DType::f16));
}

TEST_CASE("a quantized head is packed by several threads, and multiplied in several slabs") {
  const Precision precision = GENERATE(Precision::usual, Precision::float32);
  const int inputs = precision == Precision::usual ? 8 : 65;
  RandomPieces pieces;
  const MatrixSpec spec{{pieces.make("Q4_0", 8150, inputs), pieces.make("Q8_0", 51, inputs)}};
  const Values in = exact_values(most_rows * inputs, 1);
  std::vector<Expected> expected = coded_product(in, spec.parts, DType::f16);
  if (precision == Precision::usual) expected = rounded(expected, DType::f16);
  check_linear(DType::f16, spec, in, expected, precision);
}

TEST_CASE("a table of positions may be quantized too") {
  constexpr int width = 40;
  RandomPieces pieces;
  const TensorView tokens = pieces.make(GENERATE(as<std::string>(), "Q8_0", "floats"), 3, width);
  const TensorView positions = pieces.make("Q4_1", 3, width);
  const auto device = make_gpu(DType::bf16);
  const Matrix token_table = device->load_matrix({{tokens}});
  const Matrix position_table = device->load_matrix({{positions}});
  const Buffer out = device->allocate(3, width);
  start(*device, 3);
  device->embed(token_table, position_table, out, 3);
  const Values both = decoded({tokens, positions});
  std::vector<Expected> expected(both.size() / 2);
  for (std::size_t at = 0; at < expected.size(); ++at)
    expected[at] = {double{both[at]} + both[at + expected.size()], 4 * rounding};
  check_close(device->read(out, 3), expected);
}

TEST_CASE("each matrix of a stack has its own codec, whether the first is quantized or not") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const bool opens_with_floats = GENERATE(false, true);
  CAPTURE(dtype, opens_with_floats);
  constexpr int inputs = 139;
  constexpr int outputs = 5;
  constexpr int rows = 2;
  RandomPieces pieces;
  std::vector<TensorView> heads;
  for (const auto& [name, codec] : real_codecs())
    heads.push_back(pieces.make(codec, outputs, inputs, codec.has_zero_points));
  heads.insert(heads.begin() + (opens_with_floats ? 0 : 2), pieces.make("floats", outputs, inputs));
  const auto count = static_cast<int>(heads.size());
  const Values in = exact_values(rows * count * inputs, 1);
  std::vector<Expected> expected;
  for (int run = 0; run < rows * count; ++run) {
    const Values own(&in[run * inputs], &in[run * inputs] + inputs);
    std::ranges::copy(coded_product(own, {heads[run % count]}, dtype),
                      std::back_inserter(expected));
  }

  const auto device = make_gpu(dtype);
  const Stack stack = device->load_stack(count, [&](int at) { return MatrixSpec{{heads[at]}}; });
  const Input input = load_input(*device, in, count * inputs);
  const Buffer out = device->allocate(rows, count * outputs);
  start(*device, rows);
  device->linear_by_head(feed(*device, input), stack, out, rows);
  check_close(device->read(out, rows), rounded(expected, dtype));
}

TEST_CASE("each row meets only its own quantized expert, also when a graph is replayed") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  constexpr int count = 4;
  constexpr int width = 150;
  constexpr int size = 35;
  constexpr int rows = 5;
  const std::array<std::string, count> names{"MXFP4", "Q2_K", "int4 with zero points", "Q8_0"};
  RandomPieces pieces;
  std::vector<MatrixSpec> ups;
  ups.reserve(count);
  for (int expert = 0; expert < count; ++expert) {
    ups.push_back({.parts = {pieces.make(names[expert], size, width, expert == 2)},
                   .gate = pieces.make(names[(expert + 1) % count], size, width),
                   .activation = Activation::relu});
  }
  // Each expert ends with the identity, as FP8. But no row chooses the last, which is all NaN.
  RandomCodes identity(real_codec("FP8 by row"), size, size, 1);
  for (int row = 0; row < size; ++row) {
    identity.row(row) = {std::vector<std::uint8_t>(size), {0.5F}};
    identity.row(row).codes[row] = 0x40;  // 2
  }
  const Values spoiled(size * size, NAN);
  const Values in = exact_values(rows * width, 1);
  Values scores(rows * count, -200);
  std::vector<Expected> expected;
  for (int row = 0; row < rows; ++row) {
    const int expert = 2 * row % 3;
    scores[row * count + expert] = 0;
    const Values own(&in[row * width], &in[row * width] + width);
    const auto others = rounded(coded_product(own, ups[expert].parts, dtype), dtype);
    const auto gates = rounded(coded_product(own, {*ups[expert].gate}, dtype), dtype);
    for (int at = 0; at < size; ++at)
      expected.push_back(times(activate(Activation::relu, gates[at]), others[at]));
  }

  const auto device = make_gpu(dtype);
  const Stack up = device->load_stack(count, [&](int expert) { return ups[expert]; });
  const Stack down = device->load_stack(count, [&](int expert) {
    return MatrixSpec{{expert == count - 1 ? view_of(spoiled, size) : identity.view()}};
  });
  const Mixture mixture =
      device->load_mixture({{count, 1}, Values(count), Values(count, 1)}, up, down, rows);
  const Input hidden = load_input(*device, in, width);
  const Input logits = load_input(*device, scores, count);
  const Buffer out = device->allocate(rows, size);
  start(*device, rows);
  device->begin_graph();
  device->mix_experts(feed(*device, hidden), feed(*device, logits), mixture, out, rows);
  device->replay(device->end_graph());
  check_close(device->read(out, rows), rounded(expected, dtype));
}

TEST_CASE("a graph replays a quantized product, and an infinite input spoils only its own row") {
  const int rows = GENERATE(3, 16);
  constexpr int inputs = 45;
  constexpr int outputs = 10;
  RandomPieces pieces;
  const TensorView view = pieces.make("Q5_0", outputs, inputs);
  Values in = exact_values(rows * inputs, 1);
  const std::vector<Expected> expected =
      rounded(coded_product({in.begin(), in.end() - inputs}, {view}, DType::f16), DType::f16);
  in.back() = INFINITY;
  const auto device = make_gpu(DType::f16);
  const Input input = load_input(*device, in, inputs);
  const Matrix matrix = device->load_matrix({{view}});
  const Buffer out = device->allocate(rows, outputs);
  start(*device, rows);
  device->begin_graph();
  device->linear(feed(*device, input), matrix, out, rows);
  device->replay(device->end_graph());
  const Values found = device->read(out, rows);
  check_close({found.begin(), found.end() - outputs}, expected);
  for (const float value : std::span(found).last(outputs)) CHECK_FALSE(std::isfinite(value));
}

TEST_CASE("every FP8 code and the extreme powers of two are decoded exactly") {
  RandomCodes bytes(real_codec("FP8 by row"), 1, 256, 1);
  std::iota(bytes.row(0).codes.begin(), bytes.row(0).codes.end(), 0);
  bytes.row(0).codes[0x7F] = bytes.row(0).codes[0xFF] = 0;  // Importers refuse NaN.
  RandomCodes powers(real_codec("MXFP4"), 1, 256, 1);
  powers.row(0).scales = {0x1p-128F, 0x1p-127F, 0x1p-126F, 0.5F, 1, 2, 0x1p100F, 0x1p123F};
  const std::vector parts{bytes.view(), powers.view()};
  const auto device = make_gpu(DType::bf16);
  const Matrix matrix = device->load_matrix({parts});
  const Buffer out = device->allocate(2, 256);
  start(*device, 2);
  device->embed(matrix, std::nullopt, out, 2);
  CHECK(device->read(out, 2) == decoded(parts));
}

TEST_CASE("a quantized weight beyond float16 is refused by name, but not a large scale alone") {
  RandomCodes codes(real_codec("int4 by 16"), 3, 16, 1);
  CodedRow& row = codes.row(2);
  row = {std::vector<std::uint8_t>(16, 9), {40000}};
  const auto load = [&](DType dtype) { make_gpu(dtype)->load_matrix({{codes.view()}}); };
  CHECK_NOTHROW(load(DType::f16));
  row.codes[5] = 6;
  CHECK_NOTHROW(load(DType::bf16));
  CHECK_THROWS_AS(load(DType::f16), SetupError);
  CHECK_THROWS_WITH(
      load(DType::f16),
      contains("row 2 of random codes has a weight of size 80000") && contains("--dtype bfloat16"));
  row.scales[0] = 0x1p127F;
  CHECK_THROWS_WITH(load(DType::bf16), contains("overflows bfloat16"));
}

}  // namespace
}  // namespace troupe::test
