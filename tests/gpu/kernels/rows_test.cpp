#include <functional>

#include "tests/gpu/bench.hpp"

namespace troupe::test {
namespace {

Values sum_of(Values a, const Values& b) {
  std::ranges::transform(a, b, a.begin(), std::plus());
  return a;
}

TEST_CASE("embed adds each token's row, scaled, to its position's") {
  const auto device = make_gpu(GENERATE(DType::bf16, DType::f16));
  const int width = GENERATE(5, 1100);
  const Values tokens = exact_values(7 * width, 1);
  const Values positions = exact_values(12 * width, 2);
  const float scale = GENERATE(1.0F, 3.0F);
  const Matrix table =
      device->load_matrix({.parts = {view_of(tokens, width)}, .embedding_scale = scale});
  const Buffer out = device->allocate(3, width);
  const Matrix position_table = device->load_matrix({{view_of(positions, width)}});
  device->reserve(uniform_cache({1, 1, 16}, 1, 16, device->kv_dtype()), {2, 3, 2, 16});
  const std::vector ids{6, 0, 6};
  const std::vector places{10, 11, 0};
  device->upload(
      {ids, places, std::vector<Segment>{{0, 2, 10, 0}, {2, 1, 0, 1}}, std::vector{1, 0}});
  device->embed(table, position_table, out, 3);

  Values expected;
  for (int row = 0; row < 3; ++row) {
    for (int at = 0; at < width; ++at) {
      expected.push_back(scale * tokens[ids[row] * width + at] +
                         positions[places[row] * width + at]);
    }
  }
  CHECK(device->read(out, 3) == expected);
}

TEST_CASE("a row whose squares overflow is not normalized to zeros") {
  NormSpec spec{GENERATE(NormKind::rms, NormKind::layer), 1e-5F, Values(5, 1)};
  if (GENERATE(false, true)) spec.delta_weight = spec.weight;
  const auto device = make_gpu(DType::bf16);
  const Norm norm = device->load_norm(spec);
  const Input residual = load_input(*device, Values(5, 1), 5);
  const Input delta = load_input(*device, {1, 2, 1e20F, 4, 5}, 5);
  start(*device, 1);
  device->add_norm(feed(*device, residual), feed(*device, delta), norm, delta.buffer, 1);
  for (const float value : device->read(delta.buffer, 1)) CHECK(std::isnan(value));
}

TEST_CASE("add_norm adds the delta to the residual and normalizes it, in place of the delta") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const NormKind kind = GENERATE(NormKind::rms, NormKind::layer);
  const int width = GENERATE(5, 64, 203, 4104);
  CAPTURE(dtype, kind, width);
  const int rows = 3;
  const NormSpec spec{kind, 0.01F, random_values(width, 1),
                      kind == NormKind::layer ? random_values(width, 2) : Values()};
  const Values before = exact_values(rows * width, 3, 4);
  Values added = exact_values(rows * width, 4);
  for (float& value : added) value += 1;
  const Values sum = sum_of(before, added);

  const auto device = make_gpu(dtype);
  const Norm norm = device->load_norm(spec);
  const Input residual = load_input(*device, before, width);
  const Input delta = load_input(*device, added, width);
  start(*device, rows);
  device->add_norm(feed(*device, residual), feed(*device, delta), norm, delta.buffer, rows);
  CHECK(device->read(residual.buffer, rows) == sum);
  check_close(device->read(delta.buffer, rows), rounded(normalize(sum, spec), dtype));

  device->add_norm(feed(*device, residual), std::nullopt, norm, delta.buffer, rows);
  CHECK(device->read(residual.buffer, rows) == before);
  check_close(device->read(delta.buffer, rows), rounded(normalize(before, spec), dtype));
}

TEST_CASE("add_norm may first norm the delta, even to values that float16 does not hold") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const int width = GENERATE(5, 203, 4104);
  const float gain = GENERATE(1.0F, 1e6F);
  CAPTURE(dtype, width, gain);
  const int rows = 3;
  const NormSpec of_delta{NormKind::rms, 0.01F, random_values(width, 1)};
  NormSpec spec{NormKind::rms, of_delta.epsilon, random_values(width, 2)};
  for (const float weight : of_delta.weight) spec.delta_weight.push_back(weight * gain);
  const Values before = exact_values(rows * width, 3);
  const Values added = exact_values(rows * width, 4, 8);
  std::vector<Expected> expected = normalize(added, of_delta);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = {before[i] + gain * expected[i].value, gain * expected[i].tolerance};
  }

  const auto device = make_gpu(dtype);
  const Norm norm = device->load_norm(spec);
  const Input residual = load_input(*device, before, width);
  const Input delta = load_input(*device, added, width);
  start(*device, rows);
  device->add_norm(feed(*device, residual), feed(*device, delta), norm, delta.buffer, rows);
  const Values sum = device->read(residual.buffer, rows);
  check_close(sum, expected);
  check_close(device->read(delta.buffer, rows), rounded(normalize(sum, spec), dtype));
}

TEST_CASE("add_norm may scale the residual, and may only weigh it") {
  const auto device = make_gpu(DType::f16);
  const Norm norm =
      device->load_norm({.kind = NormKind::none, .weight = {1, 2, -4}, .residual_scale = 0.5F});
  const Input residual = load_input(*device, {1, 2, 3}, 3);
  const Input delta = load_input(*device, {5, 6, 7}, 3);
  start(*device, 1);
  device->add_norm(feed(*device, residual), feed(*device, delta), norm, delta.buffer, 1);
  CHECK(device->read(residual.buffer, 1) == Values{3, 4, 5});
  CHECK(device->read(delta.buffer, 1) == Values{3, 8, -20});
}

TEST_CASE("add_norm may leave its result in the residual too, unrounded") {
  constexpr int width = 2100;
  NormSpec spec{NormKind::layer, 0.01F, random_values(width, 1), random_values(width, 2)};
  spec.replaces_residual = true;
  const Values before = exact_values(2 * width, 3);
  const Values change = exact_values(2 * width, 4);
  const auto device = make_gpu(DType::bf16);
  const Norm norm = device->load_norm(spec);
  const Input residual = load_input(*device, before, width);
  const Input delta = load_input(*device, change, width);
  start(*device, 2);
  device->add_norm(feed(*device, residual), feed(*device, delta), norm, delta.buffer, 2);
  const std::vector<Expected> expected = normalize(sum_of(before, change), spec);
  check_close(device->read(residual.buffer, 2), expected);
  check_close(device->read(delta.buffer, 2), rounded(expected, DType::bf16));
}

TEST_CASE("a row has the second token type from its segment's second text on") {
  const auto device = make_gpu(DType::f16);
  const Input input = load_input(*device, {1, 2, 3, 4, 5}, 1);
  const Values both{10, 20};
  const Matrix types = device->load_matrix({{view_of(both, 1)}});
  device->reserve(uniform_cache({1, 1, 16}, 1, 16, device->kv_dtype()), {2, 5, 2, 16});
  const std::vector<Segment> segments{{.num_rows = 3, .second_start = 2},
                                      {.first_row = 3, .num_rows = 2, .table_offset = 1}};
  device->upload(
      {std::vector{0, 1, 2, 3, 4}, std::vector{0, 1, 2, 0, 1}, segments, std::vector{0, 1}});
  device->add_token_types(types, feed(*device, input), 5);
  CHECK(device->read(input.buffer, 5) == Values{11, 12, 23, 14, 15});
}

TEST_CASE("runs of rows of either type are averaged in float32") {
  const bool is_narrow = GENERATE(false, true);
  constexpr int width = 1030;
  constexpr int rows = 9;
  const Values values = exact_values(rows * width, 1);
  const auto device = make_gpu(DType::bf16);
  const Input input = load_input(*device, values, width);
  const Norm same = device->load_norm({.kind = NormKind::none, .weight = Values(width, 1)});
  const Buffer narrow = device->allocate(rows, width);
  const Buffer out = device->allocate(3, width);
  start(*device, rows);
  device->add_norm(feed(*device, input), std::nullopt, same, narrow, rows);
  const std::vector<RowRun> runs{{2, 7}, {0, 1}, {1, 3}};
  device->average(is_narrow ? narrow : input.buffer, runs, out);
  std::vector<Expected> expected;
  for (const auto& [first, count] : runs) {
    for (int column = 0; column < width; ++column) {
      double sum = 0;
      for (int row = first; row < first + count; ++row) sum += values[row * width + column];
      expected.push_back({sum / count, 2 * rounding});
    }
  }
  check_close(device->read(out, 3), expected);
}

TEST_CASE("exact GELU is not its approximation by tanh") {
  const Values in{-3, -2, -0.5F, 0, 1, 2.5F};
  const Values one{1};
  const auto device = make_gpu(DType::f16);
  const Input input = load_input(*device, in, 1);
  const Matrix matrix =
      device->load_matrix({.parts = {view_of(one, 1)}, .activation = Activation::gelu});
  const Buffer out = device->allocate(input.rows, 1, Precision::float32);
  start(*device, input.rows);
  device->linear(feed(*device, input), matrix, out, input.rows);
  std::vector<Expected> expected;
  expected.reserve(in.size());
  for (const double x : in) expected.push_back({x * std::erfc(-x / std::sqrt(2.0)) / 2, 1e-6});
  check_close(device->read(out, input.rows), expected);
}

TEST_CASE("normalize norms each group by itself, of any size") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const auto [groups, size] = GENERATE(table<int, int>({{1, 1}, {7, 3}, {5, 24}, {1, 1101}}));
  CAPTURE(dtype, groups, size);
  const int rows = 3;
  const Values weight = random_values(groups * size, 1);
  const Values values = exact_values(rows * groups * size, 2, 4);
  std::vector<Expected> expected;
  for (int run = 0; run < rows * groups; ++run) {
    const auto part = [&](const Values& of, int index) {
      return Values(of.begin() + index * size, of.begin() + (index + 1) * size);
    };
    std::ranges::copy(
        normalize(part(values, run), {NormKind::rms, 0.01F, part(weight, run % groups)}),
        std::back_inserter(expected));
  }
  const auto device = make_gpu(dtype);
  const Norm norm =
      device->load_norm({.epsilon = 0.01F, .weight = weight, .group_size = groups > 1 ? size : 0});
  const Input input = load_input(*device, values, groups * size);
  start(*device, rows);
  device->normalize(feed(*device, input), norm, rows);
  check_close(device->read(input.buffer, rows), rounded(expected, dtype));
}

TEST_CASE("combine adds or multiplies from any column, or by one value for each row") {
  using enum Combination::Kind;
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const auto kind = GENERATE(add, multiply);
  const auto [width, other_width, first] =
      GENERATE(table<int, int, int>({{1, 1, 0}, {203, 1, 0}, {5, 21, 11}, {300, 300, 0}}));
  CAPTURE(dtype, kind, width, other_width);
  const int rows = 3;
  const Values own = exact_values(rows * width, 1);
  const Values others = exact_values(rows * other_width, 2);
  std::vector<Expected> expected;
  for (int at = 0; at < rows * width; ++at) {
    const double other = others[at / width * other_width + (first + at % width) % other_width];
    expected.push_back({kind == add ? own[at] + other : own[at] * other});
  }
  const auto device = make_gpu(dtype);
  const Input into = load_input(*device, own, width);
  const Input other = load_input(*device, others, other_width);
  start(*device, rows);
  device->combine(feed(*device, into), feed(*device, other), {kind, first}, rows);
  check_close(device->read(into.buffer, rows), rounded(expected, dtype));
}

Values run_linear(DType dtype, const MatrixSpec& spec, const Values& in) {
  const auto device = make_gpu(dtype);
  int outputs = 0;
  for (const TensorView& part : spec.parts) outputs += static_cast<int>(part.rows);
  const Input input = load_input(*device, in, static_cast<int>(spec.parts.front().cols));
  const Matrix matrix = device->load_matrix(spec);
  const Buffer out = device->allocate(input.rows, outputs);
  start(*device, input.rows);
  device->linear(feed(*device, input), matrix, out, input.rows);
  return device->read(out, input.rows);
}

/// A device may round the product before it adds the bias.
std::vector<Expected> biased_product(const Values& in, const Values& weights, int inputs,
                                     const Values& bias, DType dtype) {
  std::vector<Expected> results = rounded(product(in, weights, inputs), dtype);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i].value += bias[i % bias.size()];
    results[i].tolerance += rounding * std::abs(results[i].value);
  }
  return results;
}

TEST_CASE("a product of ragged size matches float64") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const auto [rows, outputs, inputs] =
      GENERATE(table<int, int, int>({{1, 1, 1}, {1, 257, 131}, {13, 33, 70}, {70, 48, 64}}));
  CAPTURE(dtype, rows, outputs, inputs);
  const Values in = exact_values(rows * inputs, 1);
  const Values weights = exact_values(outputs * inputs, 2);
  check_close(run_linear(dtype, {{view_of(weights, inputs)}}, in),
              rounded(product(in, weights, inputs), dtype));
}

TEST_CASE("a matrix may come in parts, transposed, and with a bias") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const int outputs = 45;
  const int inputs = 26;
  const Values in = exact_values(5 * inputs, 1);
  const Values weights = exact_values(outputs * inputs, 2);
  const Values bias = random_values(outputs, 3);
  Values flipped(weights.size());
  for (int i = 0; i < outputs * inputs; ++i)
    flipped[i % inputs * outputs + i / inputs] = weights[i];
  const MatrixSpec spec{{view_of(weights, inputs).slice_rows(0, 7),
                         view_of(flipped, outputs).transposed().slice_rows(7, outputs - 7)},
                        bias};
  check_close(run_linear(dtype, spec, in),
              rounded(biased_product(in, weights, inputs, bias, dtype), dtype));
}

TEST_CASE("an activation applies to the product, or to the gate that multiplies it") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const Activation activation = GENERATE(Activation::silu, Activation::gelu_tanh, Activation::relu);
  const int outputs = GENERATE(37, 304);
  CAPTURE(dtype, activation, outputs);
  const int inputs = 24;
  const Values in = exact_values(3 * inputs, 1);
  const Values up = exact_values(outputs * inputs, 2);
  const Values gate = exact_values(outputs * inputs, 3);
  MatrixSpec spec{
      .parts = {view_of(up, inputs)}, .bias = random_values(outputs, 4), .activation = activation};
  const std::vector<Expected> ups = biased_product(in, up, inputs, spec.bias, dtype);
  std::vector<Expected> expected(ups.size());
  for (std::size_t i = 0; i < ups.size(); ++i) expected[i] = activate(activation, ups[i]);
  check_close(run_linear(dtype, spec, in), rounded(expected, dtype));

  spec.gate = view_of(gate, inputs);
  spec.gate_bias = random_values(outputs, 5);
  const std::vector<Expected> gates = biased_product(in, gate, inputs, spec.gate_bias, dtype);
  for (std::size_t i = 0; i < ups.size(); ++i) {
    const auto [factor, error] = activate(activation, gates[i]);
    expected[i] = {factor * ups[i].value,
                   (std::abs(factor) + error) * ups[i].tolerance + error * std::abs(ups[i].value)};
  }
  check_close(run_linear(dtype, spec, in), rounded(expected, dtype));
}

TEST_CASE("no activation makes a finite value of a product that overflowed") {
  using enum Activation;
  const Activation activation = GENERATE(silu, gelu_tanh, relu, relu_squared, sigmoid, soft_cap);
  const Values large{300, -300};
  const Values small{0.001F, 0.001F};
  const Values in{300};
  CAPTURE(activation);
  MatrixSpec spec{.parts = {view_of(large, 1)}, .activation = activation, .limit = 7, .slope = 2};
  CHECK(all_nan(run_linear(DType::f16, spec, in)));
  spec.activation = clamped_silu;
  spec.gate = view_of(small, 1);
  CHECK(all_nan(run_linear(DType::f16, spec, in)));
  std::swap(spec.parts.front(), *spec.gate);
  CHECK(all_nan(run_linear(DType::f16, spec, in)));
}

TEST_CASE("gathered rows give logits in float32, though the list of rows changes at once") {
  const auto device = make_gpu(GENERATE(DType::bf16, DType::f16));
  const int width = GENERATE(21, 64);
  const Values in = exact_values(9 * width, 1);
  const Values weights = exact_values(101 * width, 2);
  const Input input = load_input(*device, in, width);
  const Matrix head = device->load_matrix({{view_of(weights, width)}});
  const Buffer first = device->allocate(3, width);
  const Buffer second = device->allocate(3, width);
  const Buffer logits = device->allocate(3, 101, Precision::float32);
  start(*device, 9);
  std::vector picked{8, 2, 8};
  device->gather(feed(*device, input), picked, first);
  picked = {0, 1, 2};
  device->gather(input.buffer, picked, second);
  device->linear(first, head, logits, 3);

  Values expected;
  for (const int row : {8, 2, 8})
    expected.insert(expected.end(), &in[row * width], &in[row * width] + width);
  CHECK(device->read(first, 3) == expected);
  CHECK(device->read(second, 3) == Values(in.begin(), in.begin() + 3 * width));
  check_close(device->read(logits, 3), product(expected, weights, width));
}

TEST_CASE("a matrix of over 16 MiB arrives whole, and over 1024 of its rows can be gathered") {
  constexpr int rows = 1100;
  constexpr int width = 8000;
  Values values(std::size_t{rows} * width);
  for (int row = 0; row < rows; ++row) std::fill_n(&values[row * width], width, row);
  const auto device = make_gpu(DType::f16);
  const Input input = load_input(*device, values, width);
  const Buffer out = device->allocate(rows, width);
  start(*device, rows);
  std::vector<std::int32_t> backwards(rows);
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  device->gather(feed(*device, input), backwards, out);
  const Values gathered = device->read(out, rows);
  CHECK(std::equal(gathered.begin(), gathered.end(), values.rbegin()));
}

}  // namespace
}  // namespace troupe::test
