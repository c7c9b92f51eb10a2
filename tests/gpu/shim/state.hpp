// The emulated machine behind the doubles of the runtime, cuBLASLt and NCCL.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cuda_runtime.h>

#include "tests/gpu/shim/machine.hpp"
#include "tests/gpu/shim/poisoned_memory.hpp"

namespace troupe::shim {

struct Work {
  std::function<bool()> attempt;  ///< False while it waits for another rank.
  const void* communicator = nullptr;
};

struct Stream {
  int gpu = 0;
  std::deque<Work> queue;
  std::optional<std::vector<Work>> capture;
  bool capture_spoiled = false;
  bool queried = false;  ///< Since work was last added.
};

struct Event {
  int gpu = 0;
  Stream* stream = nullptr;  ///< Where it was last recorded.
  std::shared_ptr<bool> is_reached = std::make_shared<bool>(true);
  bool queried = false;
};

struct Graph {
  int gpu = 0;
  std::vector<Work> work;
};

struct GraphExec : Graph {};

inline constexpr int pinned_host = -1;

struct Allocation {
  Allocation(int owner, std::size_t size) : gpu(owner), memory(size) {}

  int gpu;  ///< Or `pinned_host`.
  PoisonedMemory memory;
};

struct Gpu {
  bool failed = false;
  std::map<const void*, std::size_t> dynamic_shared_limits;  ///< By kernel.
};

/// The live objects of one kind, so that a stale handle is noticed rather than followed.
template <class T>
struct Handles : std::map<const T*, std::unique_ptr<T>> {
  T* add(T object) {
    auto owned = std::make_unique<T>(std::move(object));
    T* handle = owned.get();
    this->emplace(handle, std::move(owned));
    return handle;
  }
};

struct State {
  MachineSpec spec;
  std::vector<Gpu> gpus = std::vector<Gpu>(spec.num_gpus);
  Schedule schedule{spec.seed, spec.skipped_barrier};
  std::map<const unsigned char*, Allocation> allocations;
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Graph> graphs;
  Handles<GraphExec> graph_execs;
  std::size_t library_objects = 0;
  std::size_t graph_launches = 0;
  std::size_t fp8_products = 0;
  std::size_t most_sums_in_flight = 0;
  std::set<DType> types_summed;
  bool links_cut = false;
  std::vector<std::string> violations;
};

/// What the runtime keeps for each host thread.
struct HostThread {
  int gpu = 0;
  cudaError_t last_error = cudaSuccess;
  Stream* capturing = nullptr;
};

HostThread& host_thread();

/// Holds the machine for the length of one call, which is why only one grid runs at a time.
class Call {
 public:
  Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// The error that every call on the thread's GPU gives, if there is one.
  cudaError_t gpu_status() const;
  /// The same, for a stream that must exist and be on the thread's GPU.
  cudaError_t stream_status(cudaStream_t stream) const;
  /// Runs what can run of a stream's work, and says whether that was all of it.
  bool advance(Stream& stream) const;
  /// Waits for a stream. Where a GPU would wait for ever, this is a violation.
  cudaError_t drain(Stream& stream);

 private:
  std::unique_lock<std::mutex> lock_;
};

// The rest need a `Call`.

State& state();
bool has_fault(std::string_view fault);
/// Notes the error for `cudaGetLastError`, and returns it.
cudaError_t fail(cudaError_t error);
/// Notes a broken rule, and fails.
cudaError_t violate(std::string rule);
/// The last violation, to follow the name of an error.
const char* explain(const char* error);
/// For a call that may synchronize: if the thread is capturing, spoils that and returns true.
bool interrupts_capture(const char* call);
/// The allocation that holds all of a range, or null.
const Allocation* allocation_of(const void* start, std::size_t size);
bool is_on_gpu(int gpu, const void* start, std::size_t size);
void enqueue(Stream& stream, Work work);
/// For work that never waits.
void enqueue_task(Stream& stream, std::function<void()> task);

}  // namespace troupe::shim
