#include <bit>
#include <cstring>
#include <numbers>
#include <numeric>

#include "cpu/matmul/hadamard.hpp"
#include "cpu/matmul/input_gains.hpp"
#include "tests/cpu/helpers.hpp"

namespace troupe::test {
namespace {

/// Random weights that their type holds exactly, stored one byte off alignment.
struct Weights {
  Weights(int rows, int cols, DType dtype, unsigned seed)
      : values(static_cast<std::size_t>(rows) * cols), bytes(values.size() * size_of(dtype) + 1) {
    std::mt19937 engine(seed);
    view = {&bytes[1], dtype, rows, cols, cols};
    for (std::size_t index = 0; index < values.size(); ++index)
      set(index, static_cast<std::uint32_t>(engine()));
  }

  void set(std::size_t index, std::uint32_t random) {
    const std::uint32_t bits = encode(random, view.dtype, values[index]);
    std::memcpy(&bytes[1 + index * size_of(view.dtype)], &bits, size_of(view.dtype));
  }

  /// A number below 1 in size, whose bits are returned. In f16 some are subnormal.
  static std::uint32_t encode(std::uint32_t random, DType dtype, float& value) {
    if (dtype == DType::f16) {
      const int exponent = static_cast<int>((random >> 16) % 15);
      const int fraction = static_cast<int>(random % 1024);
      const double size =
          exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
      value = static_cast<float>((random & 0x8000) != 0 ? -size : size);
      return (random & 0x83ff) | exponent << 10;
    }
    const std::uint32_t bits = (random & 0x81ffffff) | 0x3c000000;
    value = std::bit_cast<float>(dtype == DType::bf16 ? bits & 0xffff0000 : bits);
    return dtype == DType::bf16 ? bits >> 16 : bits;
  }

  Values values;
  std::vector<std::byte> bytes;
  TensorView view;
};

Values run_linear(const MatrixSpec& spec, std::span<const float> in,
                  const CpuOptions& options = {.threads = 2}) {
  const auto device = make_cpu_device(options);
  int outputs = 0;
  for (const TensorView& part : spec.parts) outputs += static_cast<int>(part.rows);
  const int inputs = static_cast<int>(spec.parts.front().cols);
  const int rows = static_cast<int>(in.size()) / inputs;
  const Buffer out = device->allocate(rows, outputs);
  device->linear(make_buffer(*device, in, inputs), device->load_matrix(spec), out, rows);
  return device->read(out, rows);
}

Values run_embed(const MatrixSpec& spec, std::span<const TokenId> tokens,
                 const CpuOptions& options) {
  const auto device = make_cpu_device(options);
  const int rows = static_cast<int>(tokens.size());
  const Buffer out = device->allocate(rows, static_cast<int>(spec.parts.front().cols));
  std::vector<std::int32_t> positions(rows);
  std::iota(positions.begin(), positions.end(), 0);
  device->reserve(uniform_cache({1, 1, 16}, 1, 16, DType::f16), {1, rows, 1, 16});
  device->upload({tokens, positions, std::vector<Segment>{{0, rows, 0, 0}}, std::vector{0}});
  device->embed(device->load_matrix(spec), std::nullopt, out, rows);
  return device->read(out, rows);
}

TEST_CASE("a product of ragged size matches float64 in every weight type") {
  const DType dtype = GENERATE(DType::bf16, DType::f16, DType::f32);
  const auto [rows, outputs, inputs] = GENERATE(table<int, int, int>(
      {{1, 1, 1}, {1, 257, 131}, {13, 33, 70}, {101, 47, 19}, {2, 5, 14336}, {50, 3, 4099}}));
  CAPTURE(dtype, rows, outputs, inputs);
  const Weights weights(outputs, inputs, dtype, 1);
  const Values in = random_values(rows * inputs, 2);
  const Values bias = random_values(outputs, 3);
  const std::vector<Expected> expected = product(in, weights.values, inputs, bias);
  on_every_target(
      [&] { check_close(run_linear({.parts = {weights.view}, .bias = bias}, in), expected); });
}

TEST_CASE("no rounding or activation hides an input that is not finite, or spreads it") {
  const CpuOptions options{
      .threads = 1, .int8 = GENERATE(false, true), .narrow_products = GENERATE(false, true)};
  const auto [activation, poison] =
      GENERATE(table<Activation, float>({{Activation::none, NAN},
                                         {Activation::none, -INFINITY},
                                         {Activation::relu, NAN},
                                         {Activation::relu, INFINITY},
                                         {Activation::relu_squared, -INFINITY},
                                         {Activation::sigmoid, INFINITY},
                                         {Activation::soft_cap, INFINITY},
                                         {Activation::silu, INFINITY},
                                         {Activation::gelu_tanh, NAN}}));
  CAPTURE(options.int8, options.narrow_products, activation, poison);
  constexpr int inputs = 150;
  constexpr int outputs = 7;
  const Weights weights(outputs, inputs, DType::bf16, 1);
  const MatrixSpec spec{.parts = {weights.view}, .activation = activation, .limit = 3};
  const Values clean = random_values(3 * inputs, 2);
  Values in = clean;
  in[3] = in[2 * inputs - 1] = poison;
  on_every_target([&] {
    const Values out = run_linear(spec, in, options);
    for (const float value : std::span(out).first(2 * outputs)) CHECK_FALSE(std::isfinite(value));
    const Values expected = run_linear(spec, clean, options);
    CHECK(same_bits(std::span(out).last(outputs), std::span(expected).last(outputs)));
  });
}

TEST_CASE("a row that is not finite keeps a scale of NaN when it is rotated into bytes") {
  Values row = random_values(192, 1);  // Of 150, and the padding that a kernel may read.
  row[GENERATE(3, 149)] = GENERATE(NAN, INFINITY);
  on_every_target([&] {
    Values words(3 * cpu::rotated_group_words);
    cpu::rotate_row(row.data(), 150, words.data());
    CHECK(std::isnan(words.back()));
  });
}

/// bf16 has eight significant bits. The default rounding mode takes ties to even.
float nearest_bf16(float value) {
  int exponent = 0;
  const float fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
}

TEST_CASE("bf16 products round their inputs where the CPU has them, and lose nothing else") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const auto [rows, outputs, inputs] =
      GENERATE(table<int, int, int>({{1, 1, 1}, {1, 257, 131}, {13, 33, 70}, {50, 3, 4099}}));
  CAPTURE(dtype, rows, outputs, inputs);
  const Weights stored(inputs, outputs, dtype, 1);
  Values weights;
  for (int index = 0; index < outputs * inputs; ++index)
    weights.push_back(stored.values[index % inputs * outputs + index / inputs]);
  Values in = random_values(rows * inputs, 2);
  in.front() = 1 + 0x1p-8F;  // Ties, which go down and up.
  in.back() = 1 + 0x3p-8F;
  Values rounded(in.size());
  std::ranges::transform(in, rounded.begin(), nearest_bf16);
  on_every_target([&, inputs = inputs] {
    const bool rounds = dtype == DType::bf16 && cpu::dot_products().bf16;
    check_close(run_linear({.parts = {stored.view.transposed()}}, in, {.narrow_products = true}),
                product(rounds ? rounded : in, weights, inputs));
  });
}

TEST_CASE("activations and gates match float64, from tiny inputs to huge ones") {
  const Activation activation =
      GENERATE(Activation::none, Activation::silu, Activation::gelu_tanh, Activation::relu,
               Activation::relu_squared, Activation::sigmoid);
  const float bound = GENERATE(0.01F, 4.0F, 1e4F);
  const Weights up(41, 9, DType::bf16, 1);
  const Weights gate(41, 9, DType::bf16, 2);
  const Values in = random_values(7 * 9, 3, bound);
  const Values bias = random_values(41, 4);
  const Values gate_bias = random_values(41, 5);

  std::vector<Expected> plain = product(in, gate.values, 9, gate_bias);
  std::vector<Expected> gated = product(in, up.values, 9, bias);
  for (std::size_t index = 0; index < plain.size(); ++index) {
    plain[index] = activate(activation, plain[index]);
    gated[index] = times(plain[index], gated[index]);
  }
  on_every_target([&] {
    check_close(run_linear({.parts = {gate.view}, .bias = gate_bias, .activation = activation}, in),
                plain);
    check_close(run_linear({{up.view}, bias, gate.view, gate_bias, activation}, in), gated);
  });
}

TEST_CASE("a soft cap keeps the precision of numbers of any size") {
  const Values one{1};
  Values in;
  std::vector<Expected> expected;
  for (int step = 0; step < 200; ++step) {
    in.push_back(static_cast<float>(1e-5 * std::pow(-1.1, step)));
    expected.push_back(activate(Activation::soft_cap, {in.back()}, 30));
  }
  const MatrixSpec spec{
      .parts = {view_of(one, 1)}, .activation = Activation::soft_cap, .limit = 30};
  on_every_target([&] { check_close(run_linear(spec, in), expected); });
}

TEST_CASE("a clamped gate matches float64, and hides an overflow in neither product") {
  const Weights both(82, 9, DType::bf16, 1);
  const Values in = random_values(7 * 9, 3, 30);
  const std::vector<Expected> products = product(in, both.values, 9);
  std::vector<Expected> expected;
  for (std::size_t index = 0; index < products.size(); index += 2)
    expected.push_back(clamped_silu(products[index], products[index + 1], 7, 1.702F));
  const MatrixSpec spec{.parts = {both.view.every_other_row(1)},
                        .gate = both.view.every_other_row(0),
                        .activation = Activation::clamped_silu,
                        .limit = 7,
                        .slope = 1.702F};
  MatrixSpec overflowing = spec;
  overflowing.bias = overflowing.gate_bias = Values(41);
  overflowing.bias[0] = overflowing.gate_bias[1] = INFINITY;
  overflowing.bias[2] = overflowing.gate_bias[3] = -INFINITY;
  on_every_target([&] {
    check_close(run_linear(spec, in), expected);
    const Values out = run_linear(overflowing, in);
    for (const float value : std::span(out).first(4)) CHECK(std::isnan(value));
  });
}

TEST_CASE("an exact matrix is not rounded, and neither are its inputs") {
  const Weights weights(20, 70, DType::bf16, 1);
  const Values in = random_values(3 * 70, 2);
  const CpuOptions options{.int8 = GENERATE(false, true), .narrow_products = true};
  on_every_target([&] {
    check_close(run_linear({.parts = {weights.view}, .is_exact = true}, in, options),
                product(in, weights.values, 70));
  });
}

TEST_CASE("each head of a product by head has the bits that its own matrix gives alone") {
  const auto [rows, outputs, inputs] =
      GENERATE(table<int, int, int>({{1, 8, 24}, {1, 150, 7}, {20, 3, 70}, {7, 41, 1}}));
  const CpuOptions options{
      .threads = 3, .int8 = GENERATE(false, true), .narrow_products = GENERATE(false, true)};
  constexpr int heads = 5;
  const Weights weights(heads * outputs, inputs, DType::bf16, 1);
  const Values in = random_values(rows * heads * inputs, 2);
  on_every_target([&, rows = rows, outputs = outputs, inputs = inputs] {
    const auto spec_of = [&](int head) {
      return MatrixSpec{{weights.view.slice_rows(head * outputs, outputs)}};
    };
    const auto device = make_cpu_device(options);
    const Buffer out = device->allocate(rows, heads * outputs);
    device->linear_by_head(make_buffer(*device, in, heads * inputs),
                           device->load_stack(heads, spec_of), out, rows);
    const Values all = device->read(out, rows);
    for (int head = 0; head < heads; ++head) {
      const Values own = columns_of(in, heads * inputs, head * inputs, inputs);
      CHECK(same_bits(columns_of(all, heads * outputs, head * outputs, outputs),
                      run_linear(spec_of(head), own, options)));
    }
  });
}

TEST_CASE("a matrix may be stacked from sliced and transposed views of different types") {
  const DType second_type = GENERATE(DType::bf16, DType::f16, DType::f32);
  const Weights first(30, 150, DType::bf16, 1);
  const Weights second(140, 21, second_type, 2);
  Values stacked;
  for (int row = 5; row < 24; ++row) {
    for (int col = 3; col < 143; ++col) stacked.push_back(first.values[row * 150 + col]);
  }
  for (int row = 0; row < 21; ++row) {
    for (int col = 0; col < 140; ++col) stacked.push_back(second.values[col * 21 + row]);
  }
  const MatrixSpec spec{
      .parts = {first.view.slice_rows(5, 19).slice_cols(3, 140), second.view.transposed()}};
  const Values in = random_values(3 * 140, 3);
  on_every_target([&] { check_close(run_linear(spec, in), product(in, stacked, 140)); });
}

TEST_CASE("a row's product has the same bits in any batch and on any number of threads") {
  // Longer rows make for smaller blocks of rows, and then for split inputs.
  const auto [outputs, inputs] = GENERATE(table<int, int>({{70, 67}, {20, 1536}, {75, 4500}}));
  CpuOptions options =
      GENERATE(CpuOptions{}, CpuOptions{.int8 = true}, CpuOptions{.narrow_products = true},
               CpuOptions{.int8 = true, .narrow_products = true});
  const Weights up(outputs, inputs, DType::bf16, 1);
  const Weights gate(outputs, inputs, DType::bf16, 2);
  MatrixSpec spec{.parts = {up.view}, .gate = gate.view, .activation = Activation::silu};
  if (options.int8 && GENERATE(false, true)) {
    spec.input_sizes.assign(inputs, 1);
    spec.input_sizes.back() = 10;
  }
  const Values in = random_values(130 * inputs, 3);
  on_every_target([&, outputs = outputs, inputs = inputs] {
    options.threads = 3;
    const Values whole = run_linear(spec, in, options);
    for (int first = 0, rows = 1; first + rows <= 130; first += rows++) {
      CAPTURE(inputs, rows, options.int8, options.narrow_products);
      options.threads = 1 + rows % 2;
      const Values part =
          run_linear(spec, std::span(in).subspan(first * inputs, rows * inputs), options);
      CHECK(same_bits(part, std::span(whole).subspan(first * outputs, rows * outputs)));
    }
  });
}

/// Half of a step of int8, for each weight. Rounding a scale up to bf16 adds under 1/128 to it.
Values int8_errors(const Values& weights, int inputs) {
  constexpr int group = 64;
  Values errors;
  for (int index = 0; index < std::ssize(weights); ++index) {
    const int in_group = index % inputs % group;
    const int size = std::min(group, inputs - index % inputs + in_group);
    const auto [least, most] =
        std::ranges::minmax(std::span(weights).subspan(index - in_group, size));
    errors.push_back(std::max(-least, most) / 127 * 1.008F / 2);
  }
  return errors;
}

TEST_CASE("an int8 product is as close to float64 as its two roundings allow") {
  const DType dtype = GENERATE(DType::bf16, DType::f16, DType::f32);
  const auto [rows, outputs, inputs] =
      GENERATE(table<int, int, int>({{1, 1, 1}, {1, 257, 131}, {13, 33, 64}, {50, 3, 4099}}));
  CAPTURE(dtype, rows, outputs, inputs);
  const Weights weights(outputs, inputs, dtype, 1);
  const Values errors = int8_errors(weights.values, inputs);
  const Values in = random_values(rows * inputs, 2);
  const Values bias = random_values(outputs, 3);
  std::vector<Expected> expected = product(in, weights.values, inputs, bias);
  for (int index = 0; index < rows * outputs; ++index) {
    const float* x = &in[index / outputs * inputs];
    const float* error = &errors[index % outputs * inputs];
    // No activation or weight is larger than 1, so an activation's rounding adds under 2^-15.
    for (int at = 0; at < inputs; ++at)
      expected[index].tolerance += std::abs(x[at]) * error[at] + 0x1p-15;
  }
  on_every_target([&] {
    check_close(
        run_linear({.parts = {weights.view}, .bias = bias}, in, {.threads = 2, .int8 = true}),
        expected);
  });
}

TEST_CASE("an int8 product loses nothing of numbers that its integers hold") {
  const int rows = GENERATE(1, 15);
  constexpr int outputs = 150;
  constexpr int inputs = 200;
  Values weights = random_values(outputs * inputs, 1, 127);
  Values in = random_values(rows * inputs, 2, 32767);
  // The first row and output are at the limits throughout, which is the most that a sum must hold.
  for (int index = 0; index < outputs * inputs; ++index) {
    const int output = index / inputs;
    const int input = index % inputs;
    const float whole = output == 0 || input % 64 == 3 ? -127 : std::round(weights[index]);
    weights[index] = std::ldexp(whole, (output + input / 64) % 3);
  }
  for (int index = 0; index < rows * inputs; ++index) {
    const float whole = index < inputs || index % inputs == 70 ? 32767 : std::round(in[index]);
    in[index] = std::ldexp(whole, -index / inputs);
  }
  const TensorView view = view_of(weights, inputs);
  on_every_target([&] {
    check_close(run_linear({.parts = {view}}, in, {.threads = 3, .int8 = true}),
                product(in, weights, inputs));
  });
}

// A rotated group is near normal, and the largest of its 64 is about 2.6 deviations. Rounding then
// adds 2.6 / 127 / sqrt(12) = 0.6% of a deviation on each side, or 0.85% to a product.
TEST_CASE("a product of bytes is within a hundredth, whatever the activations' mean and outliers") {
  if (!cpu::dot_products().bytes) {
    WARN("skipped: this CPU lacks AVX-512 VNNI");
    return;
  }
  const DType dtype = GENERATE(DType::bf16, DType::f16, DType::f32);
  const auto [rows, outputs, inputs] =
      GENERATE(table<int, int, int>({{1, 700, 131}, {13, 300, 64}, {25, 200, 300}}));
  const auto [mean, outlier] = GENERATE(table<float, float>({{0, 0}, {5, 0}, {0, 300}}));
  CAPTURE(dtype, rows, inputs, mean, outlier);
  const Weights weights(outputs, inputs, dtype, 1);
  Values in = random_values(rows * inputs, 2);
  for (int index = 0; index < rows * inputs; ++index)
    in[index] += mean + (index % 97 == 5 ? outlier : 0);
  const std::vector<Expected> expected = product(in, weights.values, inputs);
  const Values out =
      run_linear({.parts = {weights.view}}, in, {.int8 = true, .narrow_products = true});
  CHECK(relative_error(out, expected) < 0.01);
}

TEST_CASE("a gain is the power of two nearest the root of a size over the median, from 1 to 8") {
  CHECK(cpu::input_gains(Values{1, -1, 0, 1, 1, 1, 2, 3, -9, 33, 1e30F}) ==
        Values{1, 1, 1, 1, 1, 1, 1, 2, 4, 8, 8});
  CHECK(cpu::input_gains(Values{3, -2, 0, 4, 2}).empty());
  CHECK(cpu::input_gains(Values{0, 0, 0}).empty());
  CHECK(cpu::input_gains({}).empty());
}

// The large input's share is nearly all of the error, and a gain of 8 cuts that share to an eighth.
TEST_CASE("an int8 product gains from knowing its large inputs, and no other product changes") {
  const bool narrow = GENERATE(false, true);
  const DType dtype = GENERATE(DType::bf16, DType::f16, DType::f32);
  const int rows = GENERATE(1, 9);
  constexpr int inputs = 131;
  constexpr int large = 70;
  Weights weights(300, inputs, dtype, 1);
  // As in real models, the large input's weights are small. These bits give 2^-7 to 2^-6 in any
  // type.
  for (int output = 0; output < 300; ++output)
    weights.set(output * inputs + large, (8 + output % 8 * 15) << 16 | output);
  Values in = random_values(rows * inputs, 2);
  for (int row = 0; row < rows; ++row) in[row * inputs + large] = 300;
  const std::vector<Expected> expected = product(in, weights.values, inputs);
  const MatrixSpec unaware{.parts = {weights.view}};
  MatrixSpec aware{.parts = {weights.view}, .input_sizes = Values(inputs, 1)};
  aware.input_sizes[large] = 300;
  on_every_target([&] {
    const CpuOptions int8{.int8 = true, .narrow_products = narrow};
    CHECK(relative_error(run_linear(aware, in, int8), expected) <
          relative_error(run_linear(unaware, in, int8), expected) / 4);
    const CpuOptions wide{.narrow_products = narrow};
    CHECK(same_bits(run_linear(aware, in, wide), run_linear(unaware, in, wide)));
  });
}

// The worst case is a gain of 4 at a size of 8, without rotation. The square of a group's step
// grows 2.7 times, and its inputs' sum of squares falls from 127 to 67: the error is 1.2 times what
// it was.
TEST_CASE("a gain costs little where the large input's weights are like the rest") {
  const bool narrow = GENERATE(false, true);
  const float size = GENERATE(2.1F, 8.1F, 33.0F);
  Values weights(500 * 64);
  std::mt19937 engine(1);
  std::ranges::generate(weights, [&] { return std::normal_distribution<float>()(engine); });
  MatrixSpec spec{.parts = {view_of(weights, 64)}, .input_sizes = Values(64, 1)};
  spec.input_sizes[7] = size;
  Values in = random_values(100 * 64, 2);
  for (int row = 0; row < 100; ++row) in[row * 64 + 7] *= size;
  const std::vector<Expected> expected = product(in, weights, 64);
  const CpuOptions int8{.int8 = true, .narrow_products = narrow};
  CHECK(relative_error(run_linear(spec, in, int8), expected) <
        1.3 * relative_error(run_linear({.parts = spec.parts}, in, int8), expected));
}

TEST_CASE("an int8 embedding undoes the gains of its weights") {
  const bool narrow = GENERATE(false, true);
  Values words = random_values(20 * 135, 1);
  Values sizes(135, 1);
  for (const int large : {0, 70, 134}) {
    sizes[large] = 40;
    for (int token = 0; token < 20; ++token) words[token * 135 + large] /= 8;
  }
  std::vector<Expected> expected;
  for (const float weight : std::span(words).last(135)) expected.push_back({weight, 0});
  on_every_target([&] {
    const MatrixSpec spec{.parts = {view_of(words, 135)}, .input_sizes = sizes};
    const CpuOptions options{.int8 = true, .narrow_products = narrow};
    CHECK(relative_error(run_embed(spec, std::vector{19}, options), expected) < 0.01);
  });
}

TEST_CASE("rotating a group and turning it back multiplies it by its size") {
  const Values in = random_values(64, 1);
  std::vector<Expected> expected;
  for (const float value : in) expected.push_back({64 * value, 0});
  on_every_target([&] {
    Values words(cpu::rotated_group_words);
    cpu::rotate_row(in.data(), 64, words.data());
    const std::span bytes(reinterpret_cast<const std::int8_t*>(&words[1]), 64);
    CHECK(std::bit_cast<int>(words.front()) ==
          -128 * std::accumulate(bytes.begin(), bytes.end(), 0));
    Values back;
    for (const std::int8_t byte : bytes) back.push_back(byte * words.back());
    cpu::unrotate_weights(back.data());
    CHECK(relative_error(back, expected) < 0.01);
  });
}

TEST_CASE("in int8, zeros stay zeros and one row's infinity spoils no other") {
  const bool narrow = GENERATE(false, true);
  const Weights weights(20, 70, DType::bf16, 1);
  Values in(3 * 70, 0);
  std::fill_n(in.begin() + 70, 70, INFINITY);
  on_every_target([&] {
    const Values out =
        run_linear({.parts = {weights.view}}, in, {.int8 = true, .narrow_products = narrow});
    CHECK(Values(out.begin(), out.begin() + 20) == Values(20, 0));
    CHECK(Values(out.end() - 20, out.end()) == Values(20, 0));
  });
}

TEST_CASE("an int8 embedding is within half a step of the token's row, or a hundredth if rotated") {
  const bool narrow = GENERATE(false, true);
  const Weights words(77, 135, DType::bf16, 1);
  const Values errors = int8_errors(words.values, 135);
  const std::vector<TokenId> tokens{76, 0, 15, 16, 7};
  std::vector<Expected> expected;
  for (const TokenId token : tokens) {
    for (int at = token * 135; at < (token + 1) * 135; ++at)
      expected.push_back({words.values[at], errors[at]});
  }
  on_every_target([&] {
    const Values found = run_embed({.parts = {words.view}}, tokens,
                                   {.threads = 2, .int8 = true, .narrow_products = narrow});
    if (narrow && cpu::dot_products().bytes) {
      CHECK(relative_error(found, expected) < 0.01);
    } else {
      check_close(found, expected);
    }
  });
}

TEST_CASE("an embedding is the token's row of the packed matrix, scaled, plus the position's") {
  const float scale = GENERATE(1.0F, 4.0F);
  const DType dtype = GENERATE(DType::bf16, DType::f16, DType::f32);
  const bool narrow_products = GENERATE(false, true);
  const Weights words(77, 35, dtype, 1);
  const Weights places(16, 35, DType::f32, 2);
  const std::vector<TokenId> tokens{76, 0, 15, 16, 31, 32, 33, 8, 7, 64, 76};
  std::vector<std::int32_t> positions(11);
  std::iota(positions.begin(), positions.end(), 4);
  Values alone;
  Values summed;
  for (int index = 0; index < 11 * 35; ++index) {
    alone.push_back(scale * words.values[tokens[index / 35] * 35 + index % 35]);
    summed.push_back(alone.back() + places.values[4 * 35 + index]);
  }
  on_every_target([&] {
    const auto device = make_cpu_device({.threads = 2, .narrow_products = narrow_products});
    const Matrix table = device->load_matrix({.parts = {words.view}, .embedding_scale = scale});
    const Buffer out = device->allocate(11, 35);
    device->reserve(uniform_cache({1, 1, 16}, 1, 16, DType::f16), {1, 11, 1, 16});
    device->upload({tokens, positions, std::vector<Segment>{{0, 11, 4, 0}}, std::vector{0}});
    device->embed(table, device->load_matrix({.parts = {places.view}}), out, 11);
    CHECK(device->read(out, 11) == summed);
    device->embed(table, std::nullopt, out, 11);
    CHECK(device->read(out, 11) == alone);
  });
}

}  // namespace
}  // namespace troupe::test
