// The Device that runs on the host's cores.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "model/device/device.hpp"
#include "model/device/tensor.hpp"

namespace troupe {

struct CpuOptions {
  int threads = 0;              ///< 0 takes the cores that affinity and the cgroup's quota allow.
  DType kv_dtype = DType::f16;  ///< f16, f32 or fp8.
  bool int8 = false;            ///< Quantize matrices as they are loaded.
  int num_groups = 1;  ///< Of ranks, in this process. All ranks share threads and memory evenly.
  /// Round the inputs of a bf16 or int8 matrix to that type, if this CPU multiplies it faster.
  bool narrow_products = false;
  bool int4 = false;  ///< As `int8`; see model/device/int4.hpp.
  /// Round the inputs of integer and table codes to bytes, if this CPU multiplies those.
  bool byte_activations = false;
};

/// Ops run before they return, and the thread that calls them is one of the compute threads. Any
/// thread may use the device, but only one at a time. Throws SetupError for a bad option.
std::unique_ptr<Device> make_cpu_device(const CpuOptions& options);

/// The devices of a tensor-parallel group, in rank order. Each needs a calling thread of its own.
std::vector<std::unique_ptr<Device>> make_cpu_ranks(const CpuOptions& options, int num_ranks);

/// One row of a buffer of a device made above, for tests to write. `embed` cannot stand in for it,
/// since an int8 device rounds the table.
std::span<float> cpu_buffer_row(Device& device, Buffer buffer, int row);

}  // namespace troupe
