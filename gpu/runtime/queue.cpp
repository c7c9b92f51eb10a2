#include "gpu/runtime/queue.hpp"

#include <algorithm>
#include <cstring>
#include <exception>
#include <utility>

#include "core/support/check.hpp"
#include "gpu/runtime/status.hpp"

namespace troupe::cuda {
namespace {

constexpr std::size_t staging_bytes = 16 << 20;

using CapturedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;

CapturedGraph capture(const std::vector<std::function<void(cudaStream_t)>>& work,
                      cudaStream_t stream) {
  // Thread-local, so that another replica's thread may allocate or wait meanwhile.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "starting a graph");
  std::exception_ptr failure;
  try {
    for (const auto& enqueue_on : work) enqueue_on(stream);
  } catch (...) {
    failure = std::current_exception();  // The capture must end first.
  }
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &graph);
  CapturedGraph captured(graph);
  if (failure) std::rethrow_exception(failure);
  check(status, "recording a graph, which --enforce-eager turns off");
  return captured;
}

}  // namespace

Queue::Queue(int gpu, std::unique_ptr<Communicator> communicator)
    : gpu_(gpu), communicator_(std::move(communicator)) {
  select();
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  stream_.reset(stream);
  mark_ = make_event();
  staging_ = pinned_array<std::byte>(staging_bytes);
}

void Queue::select() const {
  check(cudaSetDevice(gpu_), "selecting a GPU");
}

void Queue::all_reduce(void* data, std::int64_t count, DType dtype) {
  TROUPE_CHECK(!is_alone());
  communicator_->all_reduce(data, count, dtype, live_stream());
}

void Queue::wait_for_sums() {
  if (!is_alone() && communicator_->has_sums_in_flight()) wait();
}

void Queue::begin_graph() {
  TROUPE_CHECK(!recording_);
  recording_.emplace();
}

GraphExec Queue::end_graph() {
  TROUPE_CHECK(recording_);
  const CapturedGraph graph = capture(*std::exchange(recording_, std::nullopt), stream_.get());
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiateWithFlags(&executable, graph.get(), 0),
        "preparing a graph, which --enforce-eager turns off");
  return GraphExec(executable);
}

void Queue::replay(const GraphExec& graph) {
  check(cudaGraphLaunch(graph.get(), live_stream()), "replaying a graph");
}

void Queue::wait() {
  if (is_alone()) {
    check(cudaStreamSynchronize(live_stream()), "running a step");
  } else {
    communicator_->wait(live_stream());
  }
  staged_bytes_ = 0;
}

void Queue::mark() {
  check(cudaEventRecord(mark_.get(), live_stream()), "marking a step");
}

/// An error counts, so that the wait which follows reports it.
bool Queue::has_reached_mark() {
  return !is_alone() || cudaEventQuery(mark_.get()) != cudaErrorNotReady;
}

void Queue::wait_for_mark() {
  if (!is_alone()) return wait();
  check(cudaEventSynchronize(mark_.get()), "running a step");
}

void Queue::abandon() noexcept {
  if (!is_alone()) communicator_->abandon();
}

void Queue::close() noexcept {
  // Nobody is left to hear of a failure.
  static_cast<void>(cudaSetDevice(gpu_));
  if (!is_alone()) communicator_->close();
  static_cast<void>(cudaStreamSynchronize(stream_.get()));
}

cudaStream_t Queue::live_stream() const {
  TROUPE_CHECK(!recording_);
  return stream_.get();
}

void Queue::upload_bytes(std::span<const std::byte> from, std::byte* to) {
  while (!from.empty()) {
    if (staged_bytes_ == staging_bytes) wait();
    const std::size_t bytes = std::min(from.size(), staging_bytes - staged_bytes_);
    std::byte* staged = staging_.get() + staged_bytes_;
    std::memcpy(staged, from.data(), bytes);
    check(cudaMemcpyAsync(to, staged, bytes, cudaMemcpyHostToDevice, live_stream()),
          "copying to the GPU");
    staged_bytes_ += bytes;
    from = from.subspan(bytes);
    to += bytes;
  }
}

void Queue::download_bytes(const void* from, std::span<std::byte> to) {
  if (to.empty()) return;
  check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, live_stream()),
        "copying from the GPU");
}

void Queue::clear(void* address, std::int64_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(address, 0, bytes, live_stream()), "clearing memory");
}

}  // namespace troupe::cuda
