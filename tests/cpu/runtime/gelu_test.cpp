#include <numbers>

#include "tests/cpu/helpers.hpp"

namespace troupe::test {

TEST_CASE("exact GELU is within a millionth of float64, and hides no overflow") {
  Values in{0, 1e-20F, -1e-20F, 30, -30, 3e38F, -3e38F};
  for (int step = -800; step <= 800; ++step) in.push_back(step / 100.0F);
  const std::size_t num_finite = in.size();
  in.insert(in.end(), {NAN, INFINITY, -INFINITY});
  const auto rows = static_cast<int>(in.size());
  on_every_target([&] {
    const auto device = make_cpu_device({.threads = 1});
    const Values one{1};
    const Buffer out = device->allocate(rows, 1);
    device->linear(
        make_buffer(*device, in, 1),
        device->load_matrix({.parts = {view_of(one, 1)}, .activation = Activation::gelu}), out,
        rows);
    const Values found = device->read(out, rows);
    for (std::size_t at = 0; at < num_finite; ++at) {
      const double x = in[at];
      CAPTURE(x);
      REQUIRE(std::abs(found[at] - x / 2 * std::erfc(-x / std::numbers::sqrt2)) < 1e-6);
    }
    for (const float value : std::span(found).subspan(num_finite))
      CHECK_FALSE(std::isfinite(value));
  });
}

}  // namespace troupe::test
