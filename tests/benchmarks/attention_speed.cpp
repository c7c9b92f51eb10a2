// Usage: attention_speed [HEADS KV_HEADS HEAD_SIZE [THREADS]]
// Times the CPU's attention alone, with each type of cache, on SmolLM2-135M's heads unless told.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <random>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "cpu/cpu_device.hpp"
#include "model/device/chunk_upload.hpp"
#include "model/device/dtype_names.hpp"

namespace troupe {
namespace {

constexpr int num_layers = 30;  ///< Together they are larger than the caches.
constexpr int block_size = 16;
constexpr int max_rows = 512;
constexpr int num_positions = 8192;
constexpr int num_blocks = num_positions / block_size;
constexpr int rounds = 9;

struct Workload {
  std::string name;
  std::vector<Chunk> chunks;
  int shared_blocks = 0;  ///< All the sequences start with these.
  int own_blocks = 0;
};

std::vector<Chunk> decodes(int count, int position) {
  std::vector<Chunk> chunks(count);
  for (int sequence = 0; sequence < count; ++sequence) chunks[sequence] = {sequence, position};
  return chunks;
}

class Bench {
 public:
  Bench(const AttentionShape& shape, const CpuOptions& options)
      : device_(make_cpu_device(options)),
        qkv_(device_->allocate(max_rows, shape.qkv_width())),
        out_(device_->allocate(max_rows, shape.query_width())) {
    device_->reserve(uniform_cache(shape, num_layers, block_size, options.kv_dtype),
                     {num_blocks, max_rows, 32, num_positions});
    std::minstd_rand random;
    std::normal_distribution<float> normal;
    for (int row = 0; row < max_rows; ++row) {
      for (float& value : cpu_buffer_row(*device_, qkv_, row)) value = normal(random);
    }
    for (int first = 0; first < num_positions; first += max_rows) {
      upload({.chunks = {{0, first, max_rows}}});
      for (int layer = 0; layer < num_layers; ++layer)
        device_->rope_and_store(qkv_, std::nullopt, std::nullopt, layer, max_rows);
    }
  }

  double seconds(const Workload& workload) {
    const int rows = upload(workload);
    const auto start = std::chrono::steady_clock::now();
    for (int layer = 0; layer < num_layers; ++layer) {
      device_->rope_and_store(qkv_, std::nullopt, std::nullopt, layer, rows);
      device_->attend(qkv_, layer, {0.125F}, out_, rows);
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  int upload(const Workload& workload) {
    const auto block_at = [&](int sequence, int index) {
      return index + (index < workload.shared_blocks ? 0 : sequence * workload.own_blocks);
    };
    return upload_chunks(
        *device_, workload.chunks, block_size, [](int, int) { return 0; }, block_at);
  }

  std::unique_ptr<Device> device_;
  Buffer qkv_;
  Buffer out_;
};

void measure(const AttentionShape& shape, int threads) {
  const std::vector<Workload> workloads{{"512 rows of a prompt, after 256", {{0, 256, max_rows}}},
                                        {"32 streams of 192", decodes(32, 191), 0, 12},
                                        {"16 siblings of 1,024 and 64", decodes(16, 1087), 64, 4},
                                        {"1 stream of 8,192", decodes(1, num_positions - 1)}};
  for (const DType dtype : {DType::f16, DType::fp8}) {
    Bench bench(shape, {threads, dtype});
    for (const Workload& workload : workloads) {
      std::vector<double> seconds(rounds);
      for (double& each : seconds) each = bench.seconds(workload);
      std::ranges::sort(seconds);
      double pairs = 0;
      for (const Chunk& chunk : workload.chunks)
        pairs += chunk.rows * (chunk.first_position + (chunk.rows + 1) / 2.0);
      const double median = seconds[rounds / 2];
      fmt::print("{:8}{:32}{:8.2f} ms, at best{:8.2f};{:5.0f} GFLOP/s\n", name_of(dtype),
                 workload.name, median * 1e3, seconds.front() * 1e3,
                 4 * pairs * shape.query_width() * num_layers / median / 1e9);
    }
  }
}

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) try {
  const auto number = [&](int index, int usual) {
    return index < argc ? std::stoi(argv[index]) : usual;
  };
  troupe::measure({number(1, 9), number(2, 3), number(3, 64)}, number(4, 0));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
