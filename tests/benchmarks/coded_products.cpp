// Usage: coded_products CODEC...
// Times products with matrices of 8,192 outputs and 2,048 inputs, on all cores. A codec is a name
// in random_codes.hpp, such as Q4_K, or int8 for what --quantization int8 makes.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "cpu/coded/pack_codes.hpp"
#include "cpu/cpu_device.hpp"
#include "tests/support/random_codes.hpp"

namespace troupe {
namespace {

constexpr int outputs = 8192;
constexpr int inputs = 2048;
constexpr int num_matrices = 24;  ///< Together they are far larger than the caches.
constexpr int distinct_rows = 64;
constexpr int max_rows = 512;
constexpr int rounds = 7;

/// Making every row at random would take longer than the timings do.
class RepeatedRows final : public CodedMatrix {
 public:
  explicit RepeatedRows(const Codec& codec)
      : CodedMatrix("repeated rows", codec), rows_(codec, distinct_rows, inputs, 1) {}

  void read(std::int64_t row, std::int64_t first, std::int64_t count, CodedRow& to) const override {
    rows_.read(row % distinct_rows, first, count, to);
  }

 private:
  test::RandomCodes rows_;
};

double packed_bytes(const MatrixSpec& spec) {
  if (!cpu::has_codes(spec)) return outputs * inputs * (1 + 2.0 / 64);
  cpu::MemoryBudget budget;
  cpu::Arena arena;
  cpu::ThreadPool pool(1);
  const cpu::Section section = cpu::pack_codes(spec, true, budget, arena, pool).front();
  return static_cast<double>(section.num_panels * section.value.panel_bytes);
}

void measure(const std::string& name) {
  const bool is_int8 = name == "int8";
  const RepeatedRows codes(is_int8 ? test::real_codec("Q8_0") : test::real_codec(name));
  const std::vector<float> ones(inputs, 1);
  TensorView floats = view_of(ones, inputs);
  floats.rows = outputs;
  floats.row_stride = 0;
  const MatrixSpec spec{{is_int8 ? floats : view_of(codes, DType::bf16, outputs, inputs)}};
  const auto device =
      make_cpu_device({.int8 = true, .narrow_products = true, .byte_activations = true});
  std::vector<Matrix> matrices(num_matrices);
  for (Matrix& matrix : matrices) matrix = device->load_matrix(spec);
  const Buffer in = device->allocate(max_rows, inputs);
  const Buffer out = device->allocate(max_rows, outputs);
  for (int row = 0; row < max_rows; ++row) std::ranges::fill(cpu_buffer_row(*device, in, row), 1);

  const auto median_seconds = [&](int rows) {
    const int count = std::clamp(256 / rows, 1, num_matrices);
    std::vector<double> seconds;
    for (int round = 0; round < rounds; ++round) {
      const auto start = std::chrono::steady_clock::now();
      for (int at = 0; at < count; ++at)
        device->linear(in, matrices[(round * count + at) % num_matrices], out, rows);
      seconds.push_back(
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::ranges::sort(seconds);
    return seconds[rounds / 2] / count;
  };
  const double bytes = packed_bytes(spec);
  fmt::print("{:14} 1 row: {:5.1f} GB/s; GFLOP/s for", name, bytes / median_seconds(1) / 1e9);
  for (const int rows : {1, 2, 4, 8, 32, max_rows})
    fmt::print("  {}: {:3.0f}", rows, 2.0 * rows * outputs * inputs / median_seconds(rows) / 1e9);
  fmt::print("\n");
}

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) try {
  for (const char* name : std::span(argv, argc).subspan(1)) troupe::measure(name);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
