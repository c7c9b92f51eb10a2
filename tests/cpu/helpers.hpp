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
