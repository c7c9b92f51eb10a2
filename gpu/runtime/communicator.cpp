#include "gpu/runtime/communicator.hpp"

#include <cstdlib>
#include <future>
#include <stdexcept>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "core/error.hpp"
#include "gpu/runtime/status.hpp"

namespace troupe::cuda {
namespace {

// A launch blocks when the driver's queue is full, and a blocked thread cannot see a time-out. With
// two runs of this many in flight, a few hundred kernels at most are behind a sum that is stuck.
constexpr int sums_per_run = 16;

ncclDataType_t nccl_type(DType dtype) {
  if (dtype == DType::f32) return ncclFloat32;
  return dtype == DType::f16 ? ncclFloat16 : ncclBfloat16;
}

[[noreturn]] void fail_to_connect(const std::string& why) {
  throw SetupError(
      fmt::format("the GPUs could not be connected: {}; set NCCL_DEBUG=WARN for the cause, or use "
                  "--tensor-parallel-size 1",
                  why));
}

}  // namespace

std::vector<std::unique_ptr<Communicator>> Communicator::connect(const CudaOptions& options) {
  // Otherwise NCCL links the ranks in the first sum of each algorithm, which waits for them all.
  setenv("NCCL_RUNTIME_CONNECT", "0", 0);
  std::packaged_task start([options] { return start_ranks(options); });
  auto ranks = start.get_future();
  std::thread starter(std::move(start));
  if (ranks.wait_for(options.collective_timeout) == std::future_status::timeout) {
    starter.detach();
    fail_to_connect(fmt::format("timed out after {:g} s", to_seconds(options.collective_timeout)));
  }
  starter.join();
  return ranks.get();
}

std::vector<std::unique_ptr<Communicator>> Communicator::start_ranks(const CudaOptions& options) {
  const NcclLibrary& nccl = nccl_library();
  const auto require = [&](ncclResult_t result) {
    if (result != ncclSuccess) fail_to_connect(nccl.get_error_string(result));
  };
  const auto abandoned = std::make_shared<std::atomic<bool>>(false);
  std::vector<std::unique_ptr<Communicator>> ranks(options.num_ranks);
  for (auto& rank : ranks) {
    rank = std::make_unique<Communicator>(abandoned, options.collective_timeout);
  }
  check(cudaSetDevice(options.first_gpu), "selecting a GPU");  // This thread would have GPU 0.
  ncclUniqueId id{};
  require(nccl.get_unique_id(&id));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 1;

  // Nothing throws inside the group, which would leave it open on this thread.
  require(nccl.group_start());
  cudaError_t selected = cudaSuccess;
  ncclResult_t started = ncclSuccess;
  for (int rank = 0; rank < options.num_ranks && started == ncclSuccess; ++rank) {
    selected = cudaSetDevice(options.first_gpu + rank);
    if (selected != cudaSuccess) break;
    started = nccl.comm_init_rank_config(&ranks[rank]->comm_, options.num_ranks, id, rank, &config);
  }
  const ncclResult_t ended = nccl.group_end();
  check(selected, "selecting a GPU");
  require(started);
  require(ended);
  for (int rank = 0; rank < options.num_ranks; ++rank) {
    check(cudaSetDevice(options.first_gpu + rank), "selecting a GPU");
    for (Event& milestone : ranks[rank]->milestones_) milestone = make_event();
  }
  return ranks;
}

Communicator::Communicator(std::shared_ptr<std::atomic<bool>> abandoned, Duration timeout)
    : nccl_(nccl_library()), abandoned_(std::move(abandoned)), timeout_(timeout) {}

void Communicator::all_reduce(void* data, std::int64_t count, DType dtype, cudaStream_t stream) {
  check_alive();
  if (sums_since_wait_ > 0 && sums_since_wait_ % sums_per_run == 0) {
    // The run that has just been enqueued keeps the GPU busy during this wait for the one before.
    std::swap(milestones_[0], milestones_[1]);
    check(cudaEventRecord(milestones_[0].get(), stream), "marking a run of sums");
    poll([&] { return cudaEventQuery(milestones_[1].get()); });
  }
  ++sums_since_wait_;
  check_result(nccl_.all_reduce(data, data, count, nccl_type(dtype), ncclSum, comm_, stream));
}

void Communicator::wait(cudaStream_t stream) {
  poll([stream] { return cudaStreamQuery(stream); });
  sums_since_wait_ = 0;
}

void Communicator::close() noexcept {
  // A sum that is cut short can leave the other ranks with a wrong one.
  if (has_sums_in_flight()) abandon();
  // Unlike destroying, aborting does not wait for the other ranks.
  if (comm_ != nullptr) nccl_.comm_abort(std::exchange(comm_, nullptr));
}

void Communicator::poll(const std::function<cudaError_t()>& query) {
  const TimePoint start = std::chrono::steady_clock::now();
  while (true) {
    const cudaError_t status = query();
    if (status != cudaSuccess && status != cudaErrorNotReady) {
      fail(fmt::format("CUDA failed while running a step: {}", cudaGetErrorString(status)));
    }
    // After the query, since a rank that aborts can let this one finish with a wrong sum.
    check_alive();
    ncclResult_t state = ncclSuccess;
    check_result(nccl_.comm_get_async_error(comm_, &state));
    check_result(state);
    if (status == cudaSuccess) return;
    if (std::chrono::steady_clock::now() - start > timeout_) {
      fail(fmt::format("timed out after waiting {:g} s for the other ranks", to_seconds(timeout_)));
    }
    std::this_thread::yield();
  }
}

void Communicator::check_alive() {
  if (comm_ == nullptr || abandoned_->load()) fail("a rank of the group has gone");
}

void Communicator::check_result(ncclResult_t result) {
  if (result != ncclSuccess) fail(fmt::format("NCCL failed: {}", nccl_.get_error_string(result)));
}

void Communicator::fail(const std::string& why) {
  abandon();
  close();
  throw std::runtime_error(why);
}

}  // namespace troupe::cuda
