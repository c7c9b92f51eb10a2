#include "tests/gpu/bench.hpp"

#include "core/support/arithmetic.hpp"

namespace troupe::test {

std::unique_ptr<Device> make_gpu(DType dtype) {
  return std::move(make_gpus({.dtype = dtype}).at(0));
}

Values exact_values(std::size_t count, unsigned seed, float bound) {
  Values values = random_values(count, seed, 128);
  for (float& value : values) value = std::round(value) / 128 * bound;
  return values;
}

Expected rounded(Expected expected, DType dtype) {
  constexpr double f16_subnormal_rounding = 0x1p-25;
  expected.tolerance +=
      rounding_of(dtype) * (std::abs(expected.value) + expected.tolerance) + f16_subnormal_rounding;
  return expected;
}

std::vector<Expected> rounded(std::vector<Expected> expected, DType dtype) {
  for (Expected& each : expected) each = rounded(each, dtype);
  return expected;
}

Input load_input(Device& device, const Values& values, int width) {
  const int rows = static_cast<int>(values.size()) / width;
  return {device.load_matrix({{view_of(values, width)}}), device.allocate(rows, width), rows};
}

void start(Device& device, int rows) {
  constexpr int block_size = 16;
  std::vector<std::int32_t> counting(rows);
  std::iota(counting.begin(), counting.end(), 0);
  const int blocks = divide_up(rows, block_size);
  device.reserve({1, 1, 1, 16, block_size}, {blocks, rows, 1, rows});
  const std::vector<Segment> segments{{.num_rows = rows}};
  device.upload({counting, counting, segments, std::span(counting).first(blocks)});
}

Buffer feed(Device& device, const Input& input) {
  device.embed(input.table, std::nullopt, input.buffer, input.rows);
  return input.buffer;
}

}  // namespace troupe::test
