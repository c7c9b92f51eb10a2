// What the CPU device's tests share: every instruction set, random numbers, and buffer access.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <random>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include <hwy/targets.h>

#include "cpu/cpu_device.hpp"
#include "cpu/runtime/simd.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/numbers.hpp"
#include "tests/support/references.hpp"

namespace troupe::test {

/// Runs `test` with each instruction set that this machine has kernels for.
inline void on_every_target(const std::function<void()>& test) {
  struct Restore {
    ~Restore() { hwy::SetSupportedTargetsForTest(0); }
  } const restore;
  std::set<std::string_view> done;
  for (std::int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets & -targets);
    if (!done.insert(cpu::instruction_set()).second) continue;
    INFO("instruction set: " << cpu::instruction_set());
    test();
  }
  const bool reached_baseline = done.contains("portable") || done.contains("NEON");
  CHECK(reached_baseline);
}

inline bool is_all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

inline double relative_error(const Values& found, const std::vector<Expected>& expected) {
  double error = 0;
  double size = 0;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    error += std::pow(found.at(index) - expected[index].value, 2);
    size += std::pow(expected[index].value, 2);
  }
  return std::sqrt(error / size);
}

/// Some columns of [rows, width].
inline Values columns_of(const Values& rows, int width, int first, int count) {
  Values taken;
  for (auto row = rows.begin(); row < rows.end(); row += width)
    taken.insert(taken.end(), row + first, row + first + count);
  return taken;
}

/// `values` is [rows, width].
inline Buffer make_buffer(Device& device, std::span<const float> values, int width) {
  const int rows = static_cast<int>(values.size()) / width;
  const Buffer buffer = device.allocate(rows, width);
  for (int row = 0; row < rows; ++row) {
    std::ranges::copy(values.subspan(row * width, width),
                      cpu_buffer_row(device, buffer, row).data());
  }
  return buffer;
}

}  // namespace troupe::test
