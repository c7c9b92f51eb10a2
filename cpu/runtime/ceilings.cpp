#include "cpu/runtime/ceilings.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <limits>
#include <vector>

#include "core/time.hpp"
#include "cpu/runtime/arithmetic.hpp"
#include "cpu/runtime/host_limits.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/simd.hpp"
#include "cpu/runtime/thread_pool.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/runtime/ceilings.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// Reads `count` floats as `streams` runs side by side, a vector of each cache line, which is
/// enough to fetch all of it. `distance` is how many floats ahead to prefetch, or 0.
float read_lines(const float* data, int count, int streams, int distance) {
  // An odd number of lines, so that the streams do not compete for a cache set.
  const int length = ((count / streams / line_floats - 1) | 1) * line_floats;
  Vector seen = hn::Zero(floats);
  for (int offset = 0; offset < length; offset += line_floats) {
    for (int stream = 0; stream < streams; ++stream) {
      const float* line = data + stream * length + offset;
      if (distance > 0) __builtin_prefetch(line + distance);
      seen = hn::Or(seen, load(line));
    }
  }
  return sum_of(seen);
}

/// Runs enough independent chains to hide the latency, and returns the operations done.
double multiply_add(int rounds, float* sink) {
  constexpr int chains = 2 * tile_rows;
  Vector sums[chains];
#pragma GCC unroll 32
  for (int chain = 0; chain < chains; ++chain) sums[chain] = splat(*sink + chain);
  const Vector half = splat(0.5F);
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 32
    for (Vector& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
#pragma GCC unroll 32
  for (const Vector& sum : sums) *sink += sum_of(sum);
  return 2.0 * lanes * chains * rounds;
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
namespace {

HWY_EXPORT(read_lines);
HWY_EXPORT(multiply_add);

constexpr std::int64_t buffer_bytes = 1 << 30;
constexpr double sustained_seconds = 2;
constexpr int tile_bytes = 2 << 20;
constexpr int tile_floats = tile_bytes / sizeof(float);

/// How a thread walks through memory; see `read_lines`.
struct Pattern {
  int streams = 1;
  int distance = 0;
};

template <class Work>
double seconds_to_run(ThreadPool& pool, int tiles, const Work& work) {
  const TimePoint start = std::chrono::steady_clock::now();
  pool.run(tiles, work);
  return to_seconds(std::chrono::steady_clock::now() - start);
}

template <class Time>
Pattern fastest_pattern(const Time& time_one_pass) {
  Pattern fastest;
  double least = std::numeric_limits<double>::infinity();
  for (const int streams : {1, 2, 4, 8}) {
    for (const int distance : {0, 256, 1024}) {
      std::array<double, 3> seconds{};
      for (double& each : seconds) each = time_one_pass(Pattern{streams, distance});
      std::ranges::sort(seconds);
      if (seconds[1] < least) fastest = {streams, distance};
      least = std::min(least, seconds[1]);
    }
  }
  return fastest;
}

Bandwidth measure_bandwidth(ThreadPool& pool) {
  const std::int64_t room = available_memory_bytes().value_or(2 * buffer_bytes) / 2;
  const int tiles = std::max(1, static_cast<int>(std::min(buffer_bytes, room) / tile_bytes));
  const std::int64_t bytes = std::int64_t{tiles} * tile_bytes;
  const Mapping buffer(bytes, Pages::huge);
  const auto start_of = [&](std::int64_t tile) {
    return buffer.data<float>() + tile * tile_floats;
  };
  // Pages that were never written would all be the one page of zeros.
  pool.run(tiles, [&](int tile, int) { std::fill_n(start_of(tile), tile_floats, 1.0F + tile); });

  std::vector<float> sinks(pool.size());
  Bandwidth bandwidth;
  const auto time_one_pass = [&](Pattern pattern) {
    const double seconds = seconds_to_run(pool, tiles, [&](int tile, int thread) {
      sinks[thread] += HWY_DYNAMIC_DISPATCH(read_lines)(start_of(tile), tile_floats,
                                                        pattern.streams, pattern.distance);
    });
    bandwidth.burst = std::max(bandwidth.burst, static_cast<double>(bytes) / seconds);
    return seconds;
  };
  const Pattern fastest = fastest_pattern(time_one_pass);
  double seconds = 0;
  double passes = 0;
  for (; seconds < sustained_seconds; ++passes) seconds += time_one_pass(fastest);
  bandwidth.sustained = passes * static_cast<double>(bytes) / seconds;
  return bandwidth;
}

double measure_arithmetic(ThreadPool& pool) {
  constexpr int rounds = 20'000;  // About 0.1 ms.
  const int tiles = 256 * pool.size();
  std::vector<float> sinks(tiles);
  const double flops_per_tile = HWY_DYNAMIC_DISPATCH(multiply_add)(rounds, sinks.data());
  double best = 0;
  for (int trial = 0; trial < 10; ++trial) {
    const double seconds = seconds_to_run(pool, tiles, [&](int tile, int) {
      HWY_DYNAMIC_DISPATCH(multiply_add)(rounds, &sinks[tile]);
    });
    best = std::max(best, flops_per_tile * tiles / seconds);
  }
  return best;
}

/// The multiplications that the kernels' instruction does in 32 bits of a vector.
int products_per_lane(double weight_bits) {
  if (weight_bits > 16) return 1;
  if (weight_bits == 16) return dot_products().bf16 ? 2 : 1;
  if (dot_products().bytes || has_neon_dot_products()) return 4;
  if (instruction_set() != "AVX2" && instruction_set() != "AVX-512") return 1;
  return weight_bits >= 8 ? 2 : 4;  // Whole bytes are widened to 16 bits.
}

}  // namespace
}  // namespace troupe::cpu

troupe::Ceilings troupe::measure_ceilings(int threads, double weight_bits) {
  cpu::ThreadPool pool(threads > 0 ? threads : cpu::usable_cores());
  const Bandwidth bandwidth = cpu::measure_bandwidth(pool);
  const double flops = cpu::measure_arithmetic(pool);
  return {bandwidth, flops, flops * cpu::products_per_lane(weight_bits)};
}
#endif
