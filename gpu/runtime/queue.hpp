// A GPU's one stream of work: kernels, copies through pinned memory, collectives and graphs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <typeindex>
#include <utility>
#include <vector>

#include <cuda_runtime.h>

#include "gpu/runtime/communicator.hpp"
#include "gpu/runtime/memory.hpp"

namespace troupe::cuda {

using GraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

class Queue {
 public:
  /// A lone rank has no communicator. Leaves `gpu` selected.
  Queue(int gpu, std::unique_ptr<Communicator> communicator);

  /// Makes this the calling thread's GPU, which all the other calls and all allocations assume.
  void select() const;
  bool is_alone() const { return communicator_ == nullptr; }

  /// Enqueues a kernel or a product, or notes it if a graph is being recorded. `variant` tells
  /// apart the kernels that one type of arguments may launch.
  template <class Args>
  void run(const Args& args, int variant = 0) {
    if (recording_) {
      recording_->emplace_back([args](cudaStream_t stream) { enqueue(args, stream); });
    } else {
      if (!is_alone() && kinds_run_.emplace(typeid(Args), variant).second) wait_for_sums();
      enqueue(args, stream_.get());
    }
  }

  /// `from` is read before this returns.
  template <class T>
  void upload(std::span<const T> from, T* to) {
    upload_bytes(std::as_bytes(from), reinterpret_cast<std::byte*>(to));
  }

  /// `to` is filled by the next `wait`.
  template <class T>
  void download(const T* from, std::span<T> to) {
    download_bytes(from, std::as_writable_bytes(to));
  }

  template <class T>
  DeviceArray<T> copy_of(const std::vector<T>& values) {
    DeviceArray<T> copy = device_array<T>(std::ssize(values));
    upload<T>(values, copy.get());
    return copy;
  }

  template <class T>
  DeviceArray<T> zeros(std::int64_t count) {
    DeviceArray<T> array = device_array<T>(count);
    clear(array.get(), count * sizeof(T));
    return array;
  }

  void all_reduce(void* data, std::int64_t count, DType dtype);
  /// Comes before a kernel's first launch. CUDA loads it then, and may wait for the whole GPU to do
  /// so, with no time-out: behind a sum whose other ranks have gone, that would be for ever.
  void wait_for_sums();

  /// Work is only noted until `end_graph` captures it all, so the host's own calls in between, such
  /// as choosing how to multiply, stay outside the capture.
  void begin_graph();
  bool is_recording() const { return recording_.has_value(); }
  GraphExec end_graph();
  void replay(const GraphExec& graph);

  void wait();
  /// Marks the work so far. In a group, waiting for the mark waits for later work too.
  void mark();
  bool has_reached_mark();
  void wait_for_mark();

  void abandon() noexcept;
  /// Ends all work, so that memory can be freed.
  void close() noexcept;

 private:
  /// The stream, for work that a graph may not hold.
  cudaStream_t live_stream() const;
  void upload_bytes(std::span<const std::byte> from, std::byte* to);
  void download_bytes(const void* from, std::span<std::byte> to);
  void clear(void* address, std::int64_t bytes);

  int gpu_;
  std::unique_ptr<Communicator> communicator_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Event mark_;
  PinnedArray<std::byte> staging_;
  std::size_t staged_bytes_ = 0;  ///< Copies may still be reading these, until the next wait.
  std::set<std::pair<std::type_index, int>> kinds_run_;
  std::optional<std::vector<std::function<void(cudaStream_t)>>> recording_;
};

}  // namespace troupe::cuda
