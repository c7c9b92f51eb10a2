#include "tests/gpu/bench.hpp"

#include <stdexcept>

#include "core/support/arithmetic.hpp"
#include "cpu/cpu_device.hpp"

namespace troupe::test {

std::unique_ptr<Device> make_gpu(DType dtype, bool fp8_cache) {
  // Falling back would hide a fault of a fast path from the test.
  const auto refuse_failure = [](const FastPathVerdict& verdict) {
    if (verdict.kind == FastPathVerdict::Kind::failed) throw std::runtime_error(verdict.detail);
  };
  return std::move(
      make_gpus({.dtype = dtype, .fp8_cache = fp8_cache, .on_fast_path = refuse_failure}).at(0));
}

WatchedGpu::WatchedGpu(CudaOptions options) {
  options.on_fast_path = [this](const FastPathVerdict& verdict) { verdicts.push_back(verdict); };
  device = std::move(make_gpus(options).at(0));
}

std::set<std::string> WatchedGpu::paths(FastPathVerdict::Kind kind) const {
  std::set<std::string> found;
  for (const FastPathVerdict& verdict : verdicts) {
    if (verdict.kind == kind) found.insert(verdict.path);
  }
  return found;
}

std::string WatchedGpu::causes() const {
  std::string text;
  for (const FastPathVerdict& verdict : verdicts) {
    if (verdict.kind == FastPathVerdict::Kind::failed) text += verdict.detail + '\n';
  }
  return text;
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
  device.reserve(uniform_cache({1, 1, 16}, 1, block_size, device.kv_dtype()),
                 {blocks, rows, 1, rows});
  const std::vector<Segment> segments{{.num_rows = rows}};
  device.upload({counting, counting, segments, std::span(counting).first(blocks)});
}

Buffer feed(Device& device, const Input& input) {
  device.embed(input.table, std::nullopt, input.buffer, input.rows);
  return input.buffer;
}

void check_like_cpu(DType dtype, double roundings, const Program& program) {
  const auto gpu = make_gpu(dtype);
  const auto cpu = make_cpu_device({.threads = 1, .kv_dtype = DType::f32});
  checks::Probe tried(*gpu);
  checks::Probe trusted(*cpu);
  Values actual;
  for (const Values& row : program(tried)) actual.insert(actual.end(), row.begin(), row.end());
  std::vector<Expected> expected;
  double largest = 0;
  for (const Values& row : program(trusted)) {
    for (const double value : row) {
      expected.push_back({value});
      largest = std::max(largest, std::abs(value));
    }
  }
  REQUIRE(largest > 0);
  for (Expected& each : expected) each.tolerance = roundings * rounding_of(dtype) * largest;
  check_close(actual, expected);
}

bool all_nan(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isnan(value); });
}

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace troupe::test
