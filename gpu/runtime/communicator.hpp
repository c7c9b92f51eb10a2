// One rank's end of an NCCL group, whose every wait ends in a result or an exception.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <cuda_runtime.h>

#include "gpu/cuda_backend.hpp"
#include "gpu/runtime/nccl_library.hpp"

namespace troupe::cuda {

class Communicator {
 public:
  /// One for each rank, made together on the calling thread.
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
  /// Waits for the last call, and for `stream` too unless it is null.
  void poll(cudaStream_t stream);
  void check_alive();
  /// Returns false for a call that is still in progress.
  bool finished(ncclResult_t result);
  [[noreturn]] void fail(const std::string& why);

  const NcclLibrary& nccl_;
  std::shared_ptr<std::atomic<bool>> abandoned_;
  Duration timeout_;
  ncclComm_t comm_ = nullptr;
  int sums_since_wait_ = 0;
};

}  // namespace troupe::cuda
