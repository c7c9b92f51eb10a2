#include "gpu/runtime/communicator.hpp"

#include <stdexcept>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "core/error.hpp"
#include "gpu/runtime/status.hpp"

namespace troupe::cuda {
namespace {

// A launch blocks when the driver's queue is full, and a blocked thread cannot see a time-out. This
// keeps a few hundred kernels at most behind a collective that is stuck.
constexpr int max_sums_in_flight = 32;

bool is_error(ncclResult_t result) {
  return result != ncclSuccess && result != ncclInProgress;
}

ncclDataType_t nccl_type(DType dtype) {
  if (dtype == DType::f32) return ncclFloat32;
  return dtype == DType::f16 ? ncclFloat16 : ncclBfloat16;
}

[[noreturn]] void fail_to_connect(const char* why) {
  throw SetupError(
      fmt::format("the GPUs could not be connected: {}; set NCCL_DEBUG=WARN for the cause, or use "
                  "--tensor-parallel-size 1",
                  why));
}

}  // namespace

std::vector<std::unique_ptr<Communicator>> Communicator::connect(const CudaOptions& options) {
  const NcclLibrary& nccl = nccl_library();
  const auto require = [&](ncclResult_t result) {
    if (is_error(result)) fail_to_connect(nccl.get_error_string(result));
  };
  const auto abandoned = std::make_shared<std::atomic<bool>>(false);
  std::vector<std::unique_ptr<Communicator>> ranks(options.num_ranks);
  for (auto& rank : ranks) {
    rank = std::make_unique<Communicator>(abandoned, options.collective_timeout);
  }
  ncclUniqueId id{};
  require(nccl.get_unique_id(&id));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;

  // Nothing throws inside the group, which would leave it open on this thread.
  require(nccl.group_start());
  cudaError_t selected = cudaSuccess;
  ncclResult_t started = ncclSuccess;
  for (int rank = 0; rank < options.num_ranks && !is_error(started); ++rank) {
    selected = cudaSetDevice(options.first_gpu + rank);
    if (selected != cudaSuccess) break;
    started = nccl.comm_init_rank_config(&ranks[rank]->comm_, options.num_ranks, id, rank, &config);
  }
  const ncclResult_t ended = nccl.group_end();
  check(selected, "selecting a GPU");
  require(started);
  require(ended);
  try {
    for (const auto& rank : ranks) rank->poll(nullptr);
  } catch (const std::runtime_error& error) {
    fail_to_connect(error.what());
  }
  return ranks;
}

Communicator::Communicator(std::shared_ptr<std::atomic<bool>> abandoned, Duration timeout)
    : nccl_(nccl_library()), abandoned_(std::move(abandoned)), timeout_(timeout) {}

void Communicator::all_reduce(void* data, std::int64_t count, DType dtype, cudaStream_t stream) {
  check_alive();
  if (sums_since_wait_ == max_sums_in_flight) wait(stream);
  ++sums_since_wait_;
  // Until the call has finished, its kernel is not in the stream, and later work would overtake it.
  if (!finished(nccl_.all_reduce(data, data, count, nccl_type(dtype), ncclSum, comm_, stream))) {
    poll(nullptr);
  }
}

void Communicator::wait(cudaStream_t stream) {
  poll(stream);
  sums_since_wait_ = 0;
}

void Communicator::close() noexcept {
  // A sum that is cut short can leave the other ranks with a wrong one.
  if (has_sums_in_flight()) abandon();
  // Unlike destroying, aborting does not wait for the other ranks.
  if (comm_ != nullptr) nccl_.comm_abort(std::exchange(comm_, nullptr));
}

void Communicator::poll(cudaStream_t stream) {
  const TimePoint start = std::chrono::steady_clock::now();
  while (true) {
    const cudaError_t status = stream == nullptr ? cudaSuccess : cudaStreamQuery(stream);
    if (status != cudaSuccess && status != cudaErrorNotReady) {
      fail(fmt::format("CUDA failed while running a step: {}", cudaGetErrorString(status)));
    }
    // After the query, since a rank that aborts can let this one finish with a wrong sum.
    check_alive();
    ncclResult_t state = ncclSuccess;
    const bool asked = finished(nccl_.comm_get_async_error(comm_, &state));
    if (asked && finished(state) && status == cudaSuccess) return;
    if (std::chrono::steady_clock::now() - start > timeout_) {
      fail(fmt::format("timed out after waiting {:g} s for the other ranks", to_seconds(timeout_)));
    }
    std::this_thread::yield();
  }
}

void Communicator::check_alive() {
  if (comm_ == nullptr || abandoned_->load()) fail("a rank of the group has gone");
}

bool Communicator::finished(ncclResult_t result) {
  if (is_error(result)) fail(fmt::format("NCCL failed: {}", nccl_.get_error_string(result)));
  return result == ncclSuccess;
}

void Communicator::fail(const std::string& why) {
  abandon();
  close();
  throw std::runtime_error(why);
}

}  // namespace troupe::cuda
