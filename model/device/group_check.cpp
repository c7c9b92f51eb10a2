#include "model/device/group_check.hpp"

#include <array>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include <fmt/core.h>

#include "core/error.hpp"

namespace troupe {
namespace {

constexpr int width = 256;

/// Small whole numbers, so that every type holds them and their sums exactly.
float value_at(int rank, int column) {
  return static_cast<float>((rank + column) % 2);
}

/// Returns a buffer whose first row holds the rank's values. They come out of a product, as in a
/// step, and so have the type that a step sums.
Buffer prepare(Device& device, int rank) {
  std::array<float, width> values{};
  for (int column = 0; column < width; ++column) values[column] = value_at(rank, column);
  std::vector<float> ones(width * width);
  for (int column = 0; column < width; ++column) ones[column * width + column] = 1;
  const Matrix table = device.load_matrix({.parts = {view_of(values, width)}});
  const Matrix identity = device.load_matrix({.parts = {view_of(ones, width)}});
  const Buffer embedded = device.allocate(1, width);
  const Buffer buffer = device.allocate(1, width);
  device.reserve(uniform_cache({1, 1, 64}, 1, 16, device.kv_dtype()),
                 {.num_blocks = 1, .max_rows = 1, .max_segments = 1, .max_positions = 16});
  constexpr std::array<std::int32_t, 1> zero{};
  constexpr std::array segments{Segment{.num_rows = 1}};
  device.upload({.tokens = zero, .positions = zero, .segments = segments, .block_tables = zero});
  device.embed(table, std::nullopt, embedded, 1);
  device.linear(embedded, identity, buffer, 1);
  device.synchronize();
  return buffer;
}

void sum_and_compare(Device& device, Buffer buffer, int num_ranks) {
  device.all_reduce(buffer, 1);
  const std::vector<float> sums = device.read(buffer, 1);
  for (int column = 0; column < width; ++column) {
    float expected = 0;
    for (int rank = 0; rank < num_ranks; ++rank) expected += value_at(rank, column);
    if (sums.at(column) != expected)
      throw std::runtime_error(fmt::format("it gave {} for {}", sums[column], expected));
  }
}

}  // namespace

void check_group(std::span<const std::unique_ptr<Device>> ranks) {
  const int num_ranks = static_cast<int>(ranks.size());
  std::vector<Buffer> buffers(num_ranks);
  for (int rank = 0; rank < num_ranks; ++rank) buffers[rank] = prepare(*ranks[rank], rank);

  std::once_flag first_failure;
  std::string failure;
  const auto run = [&](int rank) {
    try {
      sum_and_compare(*ranks[rank], buffers[rank], num_ranks);
    } catch (const std::exception& error) {
      std::call_once(first_failure,
                     [&] { failure = fmt::format("rank {}: {}", rank, error.what()); });
      for (const auto& device : ranks) device->abandon();
    }
  };
  std::vector<std::jthread> threads(num_ranks);
  for (int rank = 0; rank < num_ranks; ++rank) threads[rank] = std::jthread(run, rank);
  threads.clear();
  if (failure.empty()) return;
  throw SetupError(
      fmt::format("the start-up check of all_reduce failed on {}; check the links between the "
                  "devices, or lower --tensor-parallel-size",
                  failure));
}

}  // namespace troupe
