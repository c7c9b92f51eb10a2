#include "tests/cpu/helpers.hpp"

namespace troupe::test {
namespace {

TEST_CASE("add_norm adds the delta to the residual and normalizes it, in place of the delta") {
  const NormKind kind = GENERATE(NormKind::rms, NormKind::layer);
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

}  // namespace
}  // namespace troupe::test
