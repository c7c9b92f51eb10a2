// One rank's end of an NCCL group, whose every wait ends in a result or an exception.
//
// Its calls are of the blocking kind, since NCCL starts a thread for each of the others. With every
// link made at the start, a blocking sum only launches a kernel, and waits for no other rank.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <cuda_runtime.h>

#include "gpu/cuda_backend.hpp"
#include "gpu/runtime/memory.hpp"
#include "gpu/runtime/nccl_library.hpp"

namespace troupe::cuda {

class Communicator {
 public:
  /// One for each rank.
  static std::vector<std::unique_ptr<Communicator>> connect(const CudaOptions& options);

  Communicator(std::shared_ptr<std::atomic<bool>> abandoned, Duration timeout);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() { close(); }

  /// Returns once the sum is in the stream.
  void all_reduce(void* data, std::int64_t count, DType dtype, cudaStream_t stream);
  /// Waits for the stream, but not for a rank that has failed or is too late.
  void wait(cudaStream_t stream);
  bool has_sums_in_flight() const { return sums_since_wait_ > 0; }
  /// Fails every rank of the group. May be called from any thread.
  void abandon() noexcept { abandoned_->store(true); }
  /// Ends any collective that is still running, and frees NCCL's resources.
  void close() noexcept;

 private:
  /// Returns when NCCL does, which may be never.
  static std::vector<std::unique_ptr<Communicator>> start_ranks(const CudaOptions& options);

  /// Calls `query` until it gives success.
  void poll(const std::function<cudaError_t()>& query);
  void check_alive();
  void check_result(ncclResult_t result);
  [[noreturn]] void fail(const std::string& why);

  const NcclLibrary& nccl_;
  std::shared_ptr<std::atomic<bool>> abandoned_;
  Duration timeout_;
  ncclComm_t comm_ = nullptr;
  int sums_since_wait_ = 0;
  std::array<Event, 2> milestones_;  ///< Recorded in turn, between runs of sums.
};

}  // namespace troupe::cuda
