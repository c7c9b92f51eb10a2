// Feeds a CUDA device through the Device contract alone, so that a test runs on any GPU.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "gpu/cuda_backend.hpp"
#include "model/checks/probe.hpp"
#include "tests/support/references.hpp"

namespace troupe::test {

/// Emulated or real, by which program this is. Empty if the machine has too few GPUs.
std::vector<std::unique_ptr<Device>> make_gpus(const CudaOptions& options);

std::unique_ptr<Device> make_gpu(DType dtype, bool fp8_cache = false);

/// A lone GPU, and what became of its fast paths.
struct WatchedGpu {
  explicit WatchedGpu(CudaOptions options);
  WatchedGpu(const WatchedGpu&) = delete;
  WatchedGpu& operator=(const WatchedGpu&) = delete;

  /// The paths that have had such a verdict.
  std::set<std::string> paths(FastPathVerdict::Kind kind) const;
  /// Of the failures, a line each.
  std::string causes() const;

  std::vector<FastPathVerdict> verdicts;
  std::unique_ptr<Device> device;
};

/// Multiples of `bound` / 128. With a power of two for `bound`, both 16-bit types hold them.
Values exact_values(std::size_t count, unsigned seed, float bound = 1);

/// Widens a tolerance for one rounding of the value to `dtype`.
Expected rounded(Expected expected, DType dtype);
std::vector<Expected> rounded(std::vector<Expected> expected, DType dtype);

/// Rows that `embed` can put in a buffer.
struct Input {
  Matrix table{};
  Buffer buffer{};
  int rows = 0;
};

/// `values` is [rows, width].
Input load_input(Device& device, const Values& values, int width);

/// Ends the set-up of a test without attention, and uploads tokens and positions 0 to `rows` - 1.
void start(Device& device, int rows);

Buffer feed(Device& device, const Input& input);

/// Sets a fresh device up, runs some ops, and returns what they made.
using Program = std::function<checks::Rows(checks::Probe& probe)>;

/// A value may differ from the CPU's in float32 by so many roundings of the largest.
void check_like_cpu(DType dtype, double roundings, const Program& program);

bool all_nan(std::span<const float> values);
bool all_finite(std::span<const float> values);

}  // namespace troupe::test
