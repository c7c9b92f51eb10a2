#include "tests/cpu/helpers.hpp"

namespace troupe::test {
namespace {

TEST_CASE("add_norm adds the delta to the residual and normalizes it, in place of the delta") {
  const NormKind kind = GENERATE(NormKind::rms, NormKind::layer, NormKind::none);
  const int width = GENERATE(5, 64, 203);
  const int rows = 19;
  const NormSpec spec{kind, 0.01F, random_values(width, 1),
                      kind == NormKind::layer ? random_values(width, 2) : Values()};
  const Values start = random_values(rows * width, 3, 3);
  Values delta = random_values(rows * width, 4);
  for (float& value : delta) value += 2;
  Values sum(start.size());
  std::ranges::transform(start, delta, sum.begin(), std::plus());

  on_every_target([&] {
    const auto device = make_cpu_device({.threads = 2});
    const Norm norm = device->load_norm(spec);
    const Buffer residual = make_buffer(*device, start, width);
    const Buffer out = make_buffer(*device, delta, width);
    device->add_norm(residual, out, norm, out, rows);
    CHECK(device->read(residual, rows) == sum);
    const Values normed = device->read(out, rows);
    check_close(normed, normalize(sum, spec));

    const Buffer last_row = make_buffer(*device, std::span(sum).last(width), width);
    device->add_norm(last_row, std::nullopt, norm, out, 1);
    CHECK(same_bits(device->read(out, 1), std::span(normed).last(width)));
  });
}

TEST_CASE("add_norm may first give the delta a norm of its own") {
  const int width = GENERATE(5, 64, 203);
  const int rows = 19;
  const NormSpec of_delta{NormKind::rms, 0.01F, random_values(width, 1)};
  NormSpec spec{NormKind::rms, of_delta.epsilon, random_values(width, 2)};
  spec.delta_weight = of_delta.weight;
  const Values start = random_values(rows * width, 3);
  const Values delta = random_values(rows * width, 4, 8);
  std::vector<Expected> expected = normalize(delta, of_delta);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    expected[index].value += start[index];
    expected[index].tolerance += rounding * std::abs(expected[index].value);
  }

  on_every_target([&] {
    const auto device = make_cpu_device({.threads = 2});
    const Norm norm = device->load_norm(spec);
    const Buffer residual = make_buffer(*device, start, width);
    const Buffer out = make_buffer(*device, delta, width);
    device->add_norm(residual, out, norm, out, rows);
    const Values sum = device->read(residual, rows);
    check_close(sum, expected);
    check_close(device->read(out, rows), normalize(sum, spec));
  });
}

TEST_CASE("a row whose squares overflow is not normalized to zeros") {
  NormSpec spec{GENERATE(NormKind::rms, NormKind::layer), 1e-5F, Values(5, 1)};
  if (GENERATE(false, true)) spec.delta_weight = spec.weight;
  on_every_target([&] {
    const auto device = make_cpu_device({.threads = 1});
    const Buffer residual = make_buffer(*device, Values(5, 1), 5);
    const Buffer delta = make_buffer(*device, Values{1, 2, 1e20F, 4, 5}, 5);
    device->add_norm(residual, delta, device->load_norm(spec), delta, 1);
    CHECK_FALSE(is_all_finite(device->read(delta, 1)));
  });
}

TEST_CASE("a row of NaN leaves nothing behind for the next step") {
  const NormSpec spec{NormKind::layer, 1e-5F, Values(5, 1)};
  const Values clean = random_values(5, 1);
  on_every_target([&] {
    const auto device = make_cpu_device({.threads = 1});
    const Norm norm = device->load_norm(spec);
    const Buffer row = make_buffer(*device, Values(5, NAN), 5);
    device->add_norm(row, std::nullopt, norm, row, 1);
    std::ranges::copy(clean, cpu_buffer_row(*device, row, 0).begin());
    device->add_norm(row, std::nullopt, norm, row, 1);
    check_close(device->read(row, 1), normalize(clean, spec));
  });
}

TEST_CASE("add_norm scales the residual once the delta is added") {
  NormSpec spec{NormKind::rms, 1, random_values(21, 1)};
  spec.residual_scale = 0.3F;
  const Values start = random_values(2 * 21, 2);
  const Values delta = random_values(2 * 21, 3);
  Values sum(start.size());
  std::ranges::transform(start, delta, sum.begin(),
                         [](float a, float b) { return (a + b) * 0.3F; });
  on_every_target([&] {
    const auto device = make_cpu_device({.threads = 1});
    const Buffer residual = make_buffer(*device, start, 21);
    const Buffer out = make_buffer(*device, delta, 21);
    device->add_norm(residual, out, device->load_norm(spec), out, 2);
    CHECK(device->read(residual, 2) == sum);
    check_close(device->read(out, 2), normalize(sum, spec));
  });
}

TEST_CASE("normalize norms each group by itself, and an overflow stays in its group") {
  const auto [width, group] = GENERATE(table<int, int>({{37, 0}, {24, 8}, {72, 24}, {15, 3}}));
  const NormSpec spec{.epsilon = 0.01F, .weight = random_values(width, 1), .group_size = group};
  const Values in = random_values(19 * width, 2, 3);
  Values overflowing = in;
  overflowing.back() = 1e20F;
  on_every_target([&, width = width, size = group > 0 ? group : width] {
    const auto device = make_cpu_device({.threads = 2});
    const auto run = [&](const Values& rows) {
      const Buffer buffer = make_buffer(*device, rows, width);
      device->normalize(buffer, device->load_norm(spec), 19);
      return device->read(buffer, 19);
    };
    const Values clean = run(in);
    check_close(clean, normalize(in, spec));
    const Values spoilt = run(overflowing);
    CHECK(std::equal(clean.begin(), clean.end() - size, spoilt.begin()));
    for (const float value : std::span(spoilt).last(size)) CHECK(std::isnan(value));
  });
}

TEST_CASE("combine adds or multiplies by columns at any offset, or by a single one") {
  const auto kind = GENERATE(Combination::Kind::add, Combination::Kind::multiply);
  const auto [width, other_width, first] =
      GENERATE(table<int, int, int>({{37, 37, 0}, {8, 32, 24}, {21, 64, 43}, {40, 1, 0}}));
  const Values start = random_values(19 * width, 1);
  const Values other = random_values(19 * other_width, 2);
  Values expected;
  for (int at = 0; at < 19 * width; ++at) {
    const float second =
        other[at / width * other_width + (other_width > 1 ? first + at % width : 0)];
    expected.push_back(kind == Combination::Kind::add ? start[at] + second : start[at] * second);
  }
  on_every_target([&, width = width, other_width = other_width, first = first] {
    const auto device = make_cpu_device({.threads = 2});
    const Buffer into = make_buffer(*device, start, width);
    device->combine(into, make_buffer(*device, other, other_width), {kind, first}, 19);
    CHECK(device->read(into, 19) == expected);
  });
}

}  // namespace
}  // namespace troupe::test
