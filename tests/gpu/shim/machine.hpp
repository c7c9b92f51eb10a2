// How a test sets up the emulated GPUs, breaks them, and learns how they were used.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/device/tensor.hpp"
#include "tests/gpu/shim/simt.hpp"

namespace troupe::shim {

struct MachineSpec {
  int num_gpus = 2;
  int major = 8;  ///< Of the compute capability.
  int minor = 6;
  int multiprocessors = 8;
  std::size_t memory_bytes = std::size_t{2} << 30;
  std::uint64_t seed = 0;  ///< Of the order in which threads run.
  std::optional<BarrierSite> skipped_barrier;
  /// A word that makes one part go wrong. Each part that calls `has_fault` says how.
  std::string fault;
};

/// Starts afresh. Whatever used the GPUs before must be gone.
void install(const MachineSpec& spec);

/// As after an illegal access: its work stops, and every later call on it fails.
void fail_gpu(int gpu);
/// Collectives never finish, and every communicator reports an error when asked.
void cut_links();
void set_fault(const std::string& fault);

/// The rules broken so far, even by calls whose status was ignored.
std::vector<std::string> violations();
/// Allocations, streams, graphs, handles and communicators.
std::size_t live_resources();
std::size_t used_bytes(int gpu);
std::size_t graph_launches();
std::size_t fp8_products();
/// On one stream.
std::size_t most_sums_in_flight();
/// Kernels and copies that have been enqueued and have not run.
std::size_t work_pending();

/// Of one thread block: its asynchronous copies to shared memory, and its warps' tile products.
struct BlockWork {
  std::int64_t copied_bytes = 0;
  std::int64_t products = 0;
};

/// Since the last call, for each `blockIdx.x` that did either. No grid may be running.
std::vector<BlockWork> take_block_work();
/// For the threads of a running grid.
BlockWork& own_block_work();

std::set<DType> types_summed();
std::set<BarrierSite> barriers_reached();

}  // namespace troupe::shim
