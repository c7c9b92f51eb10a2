#include <numeric>

#include "cpu/coded/coded_kernels.hpp"
#include "cpu/coded/pack_codes.hpp"
#include "model/device/convert.hpp"
#include "model/device/int4.hpp"
#include "tests/cpu/helpers.hpp"
#include "tests/support/expert_references.hpp"
#include "tests/support/random_codes.hpp"

namespace troupe::test::coded {
namespace {

constexpr CpuOptions unrounded{.threads = 2};
constexpr CpuOptions in_bytes{.threads = 2, .byte_activations = true};

Values weights_of(const std::vector<TensorView>& parts) {
  Values weights;
  for (const TensorView& part : parts) {
    for (std::int64_t row = 0; row < part.rows; ++row) {
      weights.resize(weights.size() + part.cols);
      widen_row(part, row, std::span(weights).last(part.cols));
    }
  }
  return weights;
}

int outputs_of(const MatrixSpec& spec) {
  int outputs = 0;
  for (const TensorView& part : spec.parts) outputs += static_cast<int>(part.rows);
  return outputs;
}

Values multiply(Device& device, Matrix matrix, const MatrixSpec& spec, std::span<const float> in) {
  const int inputs = static_cast<int>(spec.parts.front().cols);
  const int rows = static_cast<int>(in.size()) / inputs;
  const Buffer from = make_buffer(device, in, inputs);
  // No kernel may trust a row's padding.
  for (int row = 0; row < rows; ++row)
    std::fill_n(cpu_buffer_row(device, from, row).data() + inputs, 16, NAN);
  const Buffer out = device.allocate(rows, outputs_of(spec));
  device.linear(from, matrix, out, rows);
  return device.read(out, rows);
}

Values multiply(const MatrixSpec& spec, std::span<const float> in, const CpuOptions& options) {
  const auto device = make_cpu_device(options);
  return multiply(*device, device->load_matrix(spec), spec, in);
}

Values look_up(const MatrixSpec& spec, const CpuOptions& options) {
  const auto device = make_cpu_device(options);
  std::vector<TokenId> tokens(outputs_of(spec));
  std::iota(tokens.begin(), tokens.end(), 0);
  const int rows = static_cast<int>(tokens.size());
  const Buffer out = device->allocate(rows, static_cast<int>(spec.parts.front().cols));
  device->reserve(uniform_cache({1, 1, 16}, 1, 64, DType::f16), {1, rows, 1, 64});
  device->upload({tokens, tokens, std::vector<Segment>{{0, rows, 0, 0}}, std::vector{0}});
  device->embed(device->load_matrix(spec), std::nullopt, out, rows);
  return device->read(out, rows);
}

/// A weight is the sum of a scaled code and an offset, each up to 1, and both are rounded.
std::vector<Expected> expect(const Values& in, const std::vector<TensorView>& parts,
                             const Values& bias = {}) {
  const int inputs = static_cast<int>(parts.front().cols);
  std::vector<Expected> expected = product(in, weights_of(parts), inputs, bias);
  const std::size_t outputs = expected.size() / (in.size() / inputs);
  for (std::size_t row = 0; row < in.size() / inputs; ++row) {
    double size = 0;
    for (const float value : std::span(in).subspan(row * inputs, inputs)) size += std::abs(value);
    for (Expected& one : std::span(expected).subspan(row * outputs, outputs))
      one.tolerance += 8 * rounding * size;
  }
  return expected;
}

/// Rounding these to bytes loses nothing: a run of 32 in stored order has a unit of its own, and
/// starts with 127 of it.
Values whole_bytes(int rows, int inputs, std::span<const std::int32_t> order = {}) {
  const Values random = random_values(rows * inputs, 2, 127);
  Values values(random.size());
  for (int row = 0; row < rows; ++row) {
    for (int at = 0; at < inputs; ++at) {
      const float byte = at % 32 == 0 ? 127 : std::round(random[row * inputs + at]);
      values[row * inputs + (order.empty() ? at : order[at])] =
          std::ldexp(byte, -6 - (row + at / 32) % 3);
    }
  }
  return values;
}

TEST_CASE("every codec's product matches float64, with ragged rows and spans") {
  const auto [name, codec] = GENERATE(from_range(real_codecs()));
  const auto [rows, outputs, inputs, is_reordered] = GENERATE(table<int, int, int, bool>(
      {{1, 1, 1, false}, {1, 37, 640, false}, {3, 33, 70, true}, {13, 3, 592, false}}));
  CAPTURE(name, rows, outputs, inputs);
  const RandomCodes codes(codec, outputs, inputs, 1, is_reordered);
  const MatrixSpec spec{.parts = {codes.view()}, .bias = random_values(outputs, 3)};
  const Values any = random_values(rows * inputs, 2);
  const Values bytes = whole_bytes(rows, inputs, codes.input_order());
  const std::vector<Expected> of_any = expect(any, spec.parts, spec.bias);
  const std::vector<Expected> of_bytes = expect(bytes, spec.parts, spec.bias);
  on_every_target([&] {
    check_close(multiply(spec, any, unrounded), of_any);
    check_close(multiply(spec, bytes, in_bytes), of_bytes);
  });
}

TEST_CASE("no integer sum saturates on the most extreme codes and activations") {
  const auto [name, codec] = GENERATE(from_range(real_codecs()));
  if (codec.kind == CodeKind::e4m3) return;
  CAPTURE(name);
  constexpr int inputs = 64;
  RandomCodes codes(codec, 3, inputs, 1);
  for (int row = 0; const int code : {0, (1 << codec.bits) - 1, (1 << codec.bits) / 2 - 1})
    std::ranges::fill(codes.row(row++).codes, code);
  Values in(inputs, 1);
  in.resize(2 * inputs, -1);
  const std::vector<Expected> expected = expect(in, {codes.view()});
  on_every_target([&] { check_close(multiply({{codes.view()}}, in, in_bytes), expected); });
}

TEST_CASE("an activation is rounded to the nearest byte of its own run, unless all is exact") {
  constexpr int inputs = 96;
  RandomCodes identity(real_codec("Q4_0"), inputs, inputs, 1);
  for (int row = 0; row < inputs; ++row) {
    std::ranges::fill(identity.row(row).scales, 1);
    std::ranges::fill(identity.row(row).codes, 8);
    identity.row(row).codes[row] = 9;
  }
  Values in = random_values(inputs, 2);
  std::fill_n(in.begin() + 64, 32, 0.0F);
  in[5] = -127;
  in[40] = 127.0F / 64;
  Values rounded;
  for (int at = 0; at < inputs; ++at)
    rounded.push_back(at < 32 ? std::round(in[at]) : std::round(in[at] * 64) / 64);
  on_every_target([&] {
    const bool rounds = cpu::instruction_set() == "AVX2" || cpu::instruction_set() == "AVX-512" ||
                        cpu::has_neon_dot_products();
    CHECK(multiply({{identity.view()}}, in, in_bytes) == (rounds ? rounded : in));
    CHECK(multiply({.parts = {identity.view()}, .is_exact = true}, in, in_bytes) == in);
  });
}

TEST_CASE(
    "an activation that meets whole bytes keeps 16 bits, unless the CPU has byte dot products") {
  constexpr int inputs = 32;
  RandomCodes identity(real_codec("Q8_0"), inputs, inputs, 1);
  for (int row = 0; row < inputs; ++row) {
    identity.row(row).scales = {1};
    std::ranges::fill(identity.row(row).codes, 128);
    identity.row(row).codes[row] = 129;
  }
  Values in = random_values(inputs, 2, 100);
  in[5] = -127;
  on_every_target([&] {
    const cpu::Method method = cpu::byte_method(/*is_wide=*/true);
    const float steps = method == cpu::Method::fused ? 1 : 256;
    Values rounded = in;
    for (float& value : rounded) value = std::rint(value * steps) / steps;
    CHECK(multiply({{identity.view()}}, in, in_bytes) ==
          (method == cpu::Method::floats ? in : rounded));
  });
}

TEST_CASE("a span's scale may be 0, or as far from its neighbour's as float16 allows") {
  const std::string name = GENERATE("Q3_K", "Q4_K", "Q5_K", "Q6_K");
  const int rows = GENERATE(1, 5);
  CAPTURE(name, rows);
  constexpr int inputs = 768;
  RandomCodes codes(real_codec(name), 5, inputs, 1);
  for (int span = 0; span < 3; ++span) codes.row(span).scales[span] = 0;
  codes.row(3).scales = {0, 0, 0};
  codes.row(4).scales = {0x1p-24F, -65504, 0x1p-24F};
  const Values in = whole_bytes(rows, inputs);
  const std::vector<Expected> expected = expect(in, {codes.view()});
  on_every_target([&] { check_close(multiply({{codes.view()}}, in, in_bytes), expected); });
}

TEST_CASE("every FP8 code has its exact value") {
  RandomCodes codes(real_codec("FP8 by row"), 254, 1, 1);
  Values expected;
  for (int row = 0; row < 254; ++row) {
    const int size = row % 127;
    codes.row(row) = {.codes = {static_cast<std::uint8_t>(size + row / 127 * 128)}, .scales = {1}};
    const double value = size < 8 ? std::ldexp(size, -9) : std::ldexp(8 + size % 8, size / 8 - 10);
    expected.push_back(static_cast<float>(row < 127 ? value : -value));
  }
  on_every_target([&] { CHECK(multiply({{codes.view()}}, Values{1}, in_bytes) == expected); });
}

TEST_CASE("a row's product with codes has the same bits in any batch and on any threads") {
  const std::string name = GENERATE("Q4_0", "Q4_K", "Q6_K", "Q8_0", "NVFP4", "FP8 in blocks");
  CpuOptions options = GENERATE(unrounded, in_bytes);
  CAPTURE(name, options.byte_activations);
  constexpr int inputs = 544;
  constexpr int outputs = 35;
  const RandomCodes codes(real_codec(name), outputs, inputs, 1);
  const MatrixSpec spec{{codes.view()}};
  const Values in = random_values(101 * inputs, 2);
  on_every_target([&] {
    options.threads = 3;
    const Values all = multiply(spec, in, options);
    options.threads = 1;
    const auto device = make_cpu_device(options);
    const Matrix matrix = device->load_matrix(spec);
    for (int rows = 1, first = 10; rows <= 13; first += rows++) {
      const auto some = std::span(in).subspan(first * inputs, rows * inputs);
      CHECK(same_bits(multiply(*device, matrix, spec, some),
                      std::span(all).subspan(first * outputs, rows * outputs)));
    }
  });
}

TEST_CASE("a task of several panels and a later block of rows puts each output in its place") {
  const std::string name = GENERATE("Q5_1", "FP8 by row");
  const auto [rows, outputs] = GENERATE(table<int, int>({{1, 600}, {2, 600}, {100, 290}}));
  const RandomCodes codes(real_codec(name), outputs, 32, 1);
  const Values in = whole_bytes(rows, 32);
  const std::vector<Expected> expected = expect(in, {codes.view()});
  on_every_target([&] {
    check_close(multiply({{codes.view()}}, in, {.threads = 1, .byte_activations = true}), expected);
  });
}

TEST_CASE("a matrix's parts and its gate may each have a codec of their own, or be floats") {
  constexpr int inputs = 288;
  const RandomCodes first(real_codec("Q4_K"), 17, inputs, 1);
  const RandomCodes second(real_codec("Q8_0"), 10, inputs, 2);
  const RandomCodes third(real_codec("FP8 in blocks"), 3, inputs, 3);
  const RandomCodes gates(real_codec("Q6_K"), 40, inputs, 4);
  const DType dtype = GENERATE(DType::bf16, DType::f16, DType::f32);
  std::vector<std::byte> stored(40 * inputs * size_of(dtype));
  narrow(random_values(40 * inputs, 5), dtype, stored.data());
  const TensorView floats = TensorView{stored.data(), dtype, inputs, 40, 40}.transposed();
  const MatrixSpec spec{.parts = {first.view(), second.view().every_other_row(1),
                                  floats.slice_rows(2, 15), third.view()},
                        .bias = random_values(40, 6),
                        .gate = GENERATE(false, true) ? floats : gates.view(),
                        .gate_bias = random_values(40, 7),
                        .activation = GENERATE(Activation::silu, Activation::clamped_silu),
                        .limit = 2,
                        .slope = 1.702F};
  const Values in = whole_bytes(GENERATE(1, 5), inputs);
  std::vector<Expected> expected = expect(in, spec.parts, spec.bias);
  for (std::size_t at = 0; const Expected& gate : expect(in, {*spec.gate}, spec.gate_bias)) {
    Expected& value = expected[at++];
    value = spec.activation == Activation::silu ? times(activate(spec.activation, gate), value)
                                                : clamped_silu(gate, value, 2, 1.702F);
  }
  on_every_target([&] { check_close(multiply(spec, in, in_bytes), expected); });
}

TEST_CASE("parts with different input orders, or a share of the inputs, meet the right ones") {
  const RandomCodes first(real_codec("int4 with zero points"), 5, 144, 1, /*is_reordered=*/true);
  const RandomCodes second(real_codec("int4 with zero points"), 5, 144, 2, /*is_reordered=*/true);
  const RandomCodes wide(real_codec("Q3_K"), 5, 400, 3);
  const MatrixSpec spec{
      .parts = {first.view(), first.view(), second.view(), wide.view().slice_cols(256, 144)},
      .activation = Activation::relu};
  const Values in = random_values(3 * 144, 4);
  std::vector<Expected> expected = expect(in, spec.parts);
  for (Expected& value : expected) value = activate(spec.activation, value);
  on_every_target([&] { check_close(multiply(spec, in, unrounded), expected); });
}

TEST_CASE("no codec hides an input that is not finite, or spreads it to another row") {
  const std::string name = GENERATE("Q4_0", "Q2_K", "Q8_0", "FP8 by row");
  const CpuOptions options = GENERATE(unrounded, in_bytes);
  constexpr int inputs = 70;
  constexpr int outputs = 7;
  const RandomCodes codes(real_codec(name), outputs, inputs, 1);
  const MatrixSpec spec{.parts = {codes.view()}, .activation = Activation::relu};
  const Values clean = random_values(3 * inputs, 2);
  Values in = clean;
  in[3] = in[2 * inputs - 1] = GENERATE(NAN, -INFINITY);
  on_every_target([&] {
    const Values out = multiply(spec, in, options);
    for (const float value : std::span(out).first(2 * outputs)) CHECK_FALSE(std::isfinite(value));
    const Values expected = multiply(spec, clean, options);
    CHECK(same_bits(std::span(out).last(outputs), std::span(expected).last(outputs)));
  });
}

TEST_CASE("a quantized table is looked up as its codec says") {
  const auto [name, codec] = GENERATE(from_range(real_codecs()));
  CAPTURE(name);
  const RandomCodes first(codec, 34, 300, 1);
  const RandomCodes second(codec, 2, 300, 2, /*is_reordered=*/true);
  const MatrixSpec spec{{first.view(), second.view()}};
  std::vector<Expected> expected;
  for (const float weight : weights_of(spec.parts)) expected.push_back({weight, 4 * rounding});
  on_every_target([&] { check_close(look_up(spec, in_bytes), expected); });
}

TEST_CASE("packed codes take at most 5% more than their format does") {
  const auto [name, bits] = GENERATE(table<std::string, double>({{"Q4_0", 4.5},
                                                                 {"Q5_1", 6},
                                                                 {"Q8_0", 8.5},
                                                                 {"Q2_K", 2.625},
                                                                 {"Q3_K", 3.4375},
                                                                 {"Q4_K", 4.5},
                                                                 {"Q5_K", 5.5},
                                                                 {"Q6_K", 6.5625},
                                                                 {"IQ4_XS", 4.25},
                                                                 {"MXFP4", 4.25},
                                                                 {"NVFP4", 4.5},
                                                                 {"int4 with zero points", 4.15625},
                                                                 {"FP8 in blocks", 8}}));
  CAPTURE(name);
  const RandomCodes codes(real_codec(name), 32, 512, 1);
  cpu::MemoryBudget budget;
  cpu::Arena arena;
  cpu::ThreadPool pool(1);
  const cpu::Section section = cpu::pack_codes({{codes.view()}}, true, budget, arena, pool).front();
  CHECK(8 * section.num_panels * section.value.panel_bytes <= 1.05 * bits * 32 * 512);
}

TEST_CASE("quantized experts, among floats, match float64 and keep their bits in any batch") {
  constexpr int width = 48;
  constexpr int size = 32;
  constexpr int count = 4;
  const Routing routing{{count, 3}, Values(count, 0), Values(count, 1)};
  const RandomCodes ups(real_codec("MXFP4"), count * 2 * size, width, 1);
  const RandomCodes downs(real_codec("FP8 in blocks"), count * width, size, 2);
  const auto both = [&](int at) { return ups.view().slice_rows(at * 2 * size, 2 * size); };
  const auto down = [&](int at) { return downs.view().slice_rows(at * width, width); };
  std::vector<ExpertValues> experts(count);
  for (int at = 0; at < count; ++at) {
    experts[at] = {.gate = weights_of({both(at).every_other_row(0)}),
                   .up = weights_of({both(at).every_other_row(1)}),
                   .down = weights_of({down(at)}),
                   .down_bias = random_values(width, at)};
  }
  const auto run = [&](std::span<const float> in, std::span<const float> logits,
                       const CpuOptions& options) {
    const auto device = make_cpu_device(options);
    const Stack up_stack = device->load_stack(count, [&](int at) {
      return MatrixSpec{.parts = {both(at).every_other_row(1)},
                        .gate = both(at).every_other_row(0),
                        .activation = Activation::silu};
    });
    const Stack down_stack = device->load_stack(count, [&](int at) {
      return MatrixSpec{{at == 1 ? view_of(experts[at].down, size) : down(at)},
                        experts[at].down_bias};
    });
    const int rows = static_cast<int>(in.size()) / width;
    const Buffer buffer = make_buffer(*device, in, width);
    device->mix_experts(buffer, make_buffer(*device, logits, count),
                        device->load_mixture(routing, up_stack, down_stack, rows), buffer, rows);
    return device->read(buffer, rows);
  };
  const Values in = whole_bytes(9, width);
  const Values logits = random_values(9 * count, 4, 3);
  const std::vector<Expected> expected = mix(in, logits, routing, experts);
  on_every_target([&] {
    check_close(run(in, logits, unrounded), expected);
    const Values all = run(in, logits, in_bytes);
    check_close(all, expected);
    CHECK(same_bits(run(std::span(in).last(width), std::span(logits).last(count), in_bytes),
                    std::span(all).last(width)));
  });
}

TEST_CASE("more products than there is room to queue are all done") {
  constexpr int heads = 600;
  const RandomCodes codes(real_codec("Q4_0"), heads, 1, 1);
  const Values in = random_values(2 * heads, 2);
  const Values weights = weights_of({codes.view()});
  std::vector<Expected> expected;
  expected.reserve(2 * heads);
  for (int at = 0; at < 2 * heads; ++at)
    expected.push_back({in[at] * weights[at % heads], 8 * rounding});
  const auto device = make_cpu_device(GENERATE(unrounded, in_bytes));
  const Stack stack = device->load_stack(
      heads, [&](int at) { return MatrixSpec{{codes.view().slice_rows(at, 1)}}; });
  const Buffer out = device->allocate(2, heads);
  device->linear_by_head(make_buffer(*device, in, heads), stack, out, 2);
  check_close(device->read(out, 2), expected);
}

/// The squared error of GGUF's Q4_0, whose step is an eighth of a run's largest weight.
double plain_rounding_error(std::span<const float> weights) {
  double error = 0;
  for (; !weights.empty(); weights = weights.subspan(32)) {
    const auto run = weights.first(32);
    const double step = std::ranges::max(run, {}, [](float x) { return std::abs(x); }) / -8.0;
    for (const float x : run) error += std::pow(x - step * std::min(7.0, std::round(x / step)), 2);
  }
  return error;
}

TEST_CASE("int4 errs less than plain rounding at any size of weights, and least in the head") {
  const float size = GENERATE(1e-12F, 1.0F, 1e12F);
  Values weights = random_values(40 * 256, 1);
  for (std::size_t at = 0; const float other : random_values(weights.size(), 2))
    weights[at++] += other;
  for (float& weight : weights) weight *= size;
  const auto error_of = [&](const MatrixSpec& spec) {
    double error = 0;
    for (std::size_t at = 0; const float found : look_up(spec, {.threads = 2, .int4 = true}))
      error += std::pow(double{found} - weights[at++], 2);
    return error / plain_rounding_error(weights);
  };
  const TensorView view = view_of(weights, 256);
  const double usual = error_of({{view}});
  CHECK(usual < 0.97);
  CHECK(usual > 0.5);
  CHECK(error_of({.parts = {view}, .input_sizes = Values(256, 1)}) < usual / 12);
  CHECK(error_of({.parts = {view}, .is_exact = true}) == 0);
}

TEST_CASE("int4 keeps weights that it can hold, in a transposed and ragged gate too") {
  Values weights = random_values(40 * 3, 1, 7);
  for (float& weight : weights) weight = std::round(weight) / 4;
  std::fill_n(weights.begin(), 3, -2.0F);
  std::fill(weights.begin() + 32 * 3, weights.end(), 0.0F);
  const TensorView view = view_of(weights, 3).transposed();
  MatrixSpec spec{.parts = {view}, .gate = view};
  const auto rounded = round_to_int4(spec);
  REQUIRE(spec.gate->coded != nullptr);
  CHECK(spec.gate->coded->codec().bits == 4);
  CHECK(weights_of({*spec.gate}) == weights_of({view}));
}

TEST_CASE("int4 and int8 leave a matrix that is already quantized as it is") {
  const RandomCodes codes(real_codec("Q6_K"), 5, 64, 1);
  const Values in = random_values(2 * 64, 2);
  const Values expected = multiply({{codes.view()}}, in, unrounded);
  CHECK(same_bits(multiply({{codes.view()}}, in, {.int4 = true}), expected));
  CHECK(same_bits(multiply({{codes.view()}}, in, {.int8 = true}), expected));
}

}  // namespace
}  // namespace troupe::test::coded
