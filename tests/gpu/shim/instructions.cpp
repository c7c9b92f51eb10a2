#include "tests/gpu/shim/instructions.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "model/device/convert.hpp"
#include "tests/gpu/shim/state.hpp"

namespace troupe::shim {
namespace {

constexpr std::size_t copy_bytes = 16;

struct PendingCopy {
  void* to;
  const void* from;
};

/// The kernels that copy have blocks of one dimension.
std::vector<PendingCopy>& own_copies() {
  static std::array<std::vector<PendingCopy>, max_block_threads> of_thread;
  return of_thread.at(coordinates.thread.x);
}

std::map<unsigned, BlockWork>& work_by_block() {
  static std::map<unsigned, BlockWork> work;
  return work;
}

std::array<float, 2> unpack_pair(DType dtype, unsigned pair) {
  const auto widened = [dtype](unsigned half) {
    const auto bits = static_cast<std::uint16_t>(half);
    return dtype == DType::f16 ? from_f16(bits) : from_bf16(bits);
  };
  return {widened(pair), widened(pair >> 16)};
}

}  // namespace

BlockWork& own_block_work() {
  return work_by_block()[coordinates.block.x];
}

std::vector<BlockWork> take_block_work() {
  std::vector<BlockWork> taken;
  for (const auto& [block, work] : std::exchange(work_by_block(), {})) taken.push_back(work);
  return taken;
}

unsigned pack_pair(DType dtype, std::array<float, 2> values) {
  unsigned pair = 0;
  narrow(values, dtype, reinterpret_cast<std::byte*>(&pair));
  return pair;
}

unsigned multiply_add_pairs(DType dtype, unsigned a, unsigned b, unsigned c) {
  const auto x = unpack_pair(dtype, a);
  const auto y = unpack_pair(dtype, b);
  const auto z = unpack_pair(dtype, c);
  return pack_pair(dtype, {x[0] * y[0] + z[0], x[1] * y[1] + z[1]});
}

unsigned nearest_e4m3(float value) {
  if (std::isnan(value)) return 0x7F;
  const float size = std::min(std::abs(value), 448.0F);
  const int exponent = size < 0x1p-6F ? -6 : std::ilogb(size);
  const auto eighths = static_cast<unsigned>(std::nearbyint(std::ldexp(size, 3 - exponent)));
  return (8 * (exponent + 6) + eighths) | (std::signbit(value) ? 0x80 : 0);
}

void multiply_add_tile(DType dtype, float* sums, std::array<unsigned, 4> a,
                       std::array<unsigned, 2> b, std::source_location site) {
  constexpr int depth = 16;
  if (lane() == 0) ++own_block_work().products;
  const int group = lane() / 4;
  const int first = lane() % 4 * 2;
  Exchange& tiles = next_exchange();  // It holds b transposed.
  for (int i = 0; i < 4; ++i) {
    std::ranges::copy(unpack_pair(dtype, a[i]),
                      &tiles.a[(group + i % 2 * 8) * depth + first + i / 2 * 8]);
  }
  for (int i = 0; i < 2; ++i) {
    std::ranges::copy(unpack_pair(dtype, b[i]), &tiles.b[group * depth + first + i * 8]);
  }
  meet_warp(site);
  const auto is_faulty = [&](const char* name) {
    return has_fault(name) && std::string_view(site.file_name()).ends_with("fast_tools.cuh");
  };
  if (is_faulty("mma_crash")) fault("a planted fault", site);
  const int start = is_faulty("mma") ? 1 : 0;
  for (int i = 0; i < 4; ++i) {
    const float* row = &tiles.a[(group + i / 2 * 8) * depth];
    const float* column = &tiles.b[(first + i % 2) * depth];
    for (int k = start; k < depth; ++k) sums[i] += row[k] * column[k];
  }
}

std::array<unsigned, 4> load_tiles(const void* row, bool transposes, std::source_location site) {
  if (reinterpret_cast<std::uintptr_t>(row) % 16 != 0) {
    fault("a row for ldmatrix is not aligned to 16 bytes", site);
  }
  // Each lane reads its row before the others arrive, so that a missing barrier shows.
  auto* rows = reinterpret_cast<char*>(next_exchange().a.data());
  std::memcpy(rows + lane() * 16, row, 16);
  meet_warp(site);
  const int group = lane() / 4;
  const int first = lane() % 4 * 2;
  std::array<unsigned, 4> tiles{};
  for (int tile = 0; tile < 4; ++tile) {
    for (int half = 0; half < 2; ++half) {
      const int at = transposes ? (first + half) * 8 + group : group * 8 + first + half;
      std::uint16_t element = 0;
      std::memcpy(&element, rows + (tile * 64 + at) * 2, 2);
      tiles[tile] |= unsigned{element} << 16 * half;
    }
  }
  return tiles;
}

void start_copy(void* to, const void* from, std::source_location site) {
  if ((reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % 16 != 0) {
    fault("an asynchronous copy is not aligned to 16 bytes", site);
  }
  std::memset(to, poison, copy_bytes);
  if (from != nullptr) own_block_work().copied_bytes += copy_bytes;
  own_copies().push_back({to, from});
}

void finish_copies() {
  for (const auto& [to, from] : own_copies()) {
    std::memset(to, 0, copy_bytes);
    if (from != nullptr) std::memcpy(to, from, copy_bytes);
  }
  own_copies().clear();
}

}  // namespace troupe::shim
