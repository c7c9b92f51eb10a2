#include "gpu/runtime/memory.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/error.hpp"
#include "gpu/runtime/status.hpp"

namespace troupe::cuda {
namespace {

struct MemoryInfo {
  std::size_t free = 0;
  std::size_t total = 0;
};

MemoryInfo memory_info() {
  MemoryInfo info;
  check(cudaMemGetInfo(&info.free, &info.total), "asking for the free memory");
  return info;
}

/// For what is allocated after the KV cache is sized: graphs, kernels at their first launch, and
/// NCCL's buffers if the user has it link the ranks late.
std::size_t headroom_bytes(const MemoryInfo& info) {
  return std::min<std::size_t>(1 << 30, info.total / 16);
}

/// Forgets the error too, or a library that looks for its own errors would find this one.
bool ran_out(cudaError_t status) {
  if (status != cudaErrorMemoryAllocation) return false;
  static_cast<void>(cudaGetLastError());
  return true;
}

}  // namespace

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
  return Event(event);
}

void* allocate_device_bytes(std::int64_t bytes) {
  if (bytes == 0) return nullptr;
  void* address = nullptr;
  const cudaError_t status = cudaMalloc(&address, bytes);
  if (ran_out(status)) {
    const MemoryInfo info = memory_info();
    throw SetupError(fmt::format(
        "the GPU has too little memory: {} MiB more are needed, and {} of {} MiB are free; lower "
        "--gpu-memory-utilization, --kv-cache-memory-bytes or --max-num-batched-tokens, or raise "
        "--tensor-parallel-size if the weights do not fit",
        ((bytes - 1) >> 20) + 1, info.free >> 20, info.total >> 20));
  }
  check(status, "allocating memory");
  return address;
}

void* allocate_pinned_bytes(std::int64_t bytes) {
  if (bytes == 0) return nullptr;
  void* address = nullptr;
  const cudaError_t status = cudaMallocHost(&address, bytes);
  if (ran_out(status)) {
    throw SetupError(fmt::format("the host has too little memory to pin {} bytes", bytes));
  }
  check(status, "pinning host memory");
  return address;
}

std::int64_t memory_left(double utilization) {
  const MemoryInfo info = memory_info();
  const auto share = static_cast<std::size_t>(utilization * static_cast<double>(info.total));
  const auto allowed =
      static_cast<std::int64_t>(std::min(share, info.total - headroom_bytes(info)));
  const auto used = static_cast<std::int64_t>(info.total - info.free);
  if (used >= allowed) {
    throw SetupError(fmt::format(
        "no GPU memory is left for the KV cache: {} of {} MiB are in use, and "
        "--gpu-memory-utilization {} allows {} MiB; raise it or --tensor-parallel-size, or set "
        "--kv-cache-memory-bytes",
        used >> 20, info.total >> 20, utilization, allowed >> 20));
  }
  return allowed - used;
}

}  // namespace troupe::cuda
