#include "tests/gpu/shim/state.hpp"

#include <chrono>

#include <fmt/core.h>

namespace troupe::shim {
namespace {

/// With no call from any thread for this long, a wait will never end.
constexpr std::chrono::seconds hang_limit(10);

std::mutex mutex;
std::condition_variable changed;

/// Returns whether anything ran.
bool run_ready_work(Stream& stream) {
  bool ran = false;
  while (!stream.queue.empty() && !state().gpus[stream.gpu].failed &&
         stream.queue.front().attempt()) {
    stream.queue.pop_front();
    ran = true;
  }
  return ran;
}

}  // namespace

HostThread& host_thread() {
  thread_local HostThread thread;
  return thread;
}

State& state() {
  static State machine;
  return machine;
}

bool has_fault(std::string_view fault) {
  return state().spec.fault == fault;
}

Call::Call() : lock_(mutex) {}

Call::~Call() {
  changed.notify_all();
}

cudaError_t Call::gpu_status() const {
  if (state().gpus.empty()) return fail(cudaErrorNoDevice);
  return state().gpus[host_thread().gpu].failed ? fail(cudaErrorLaunchFailure) : cudaSuccess;
}

cudaError_t Call::stream_status(cudaStream_t stream) const {
  if (!state().streams.contains(stream)) return violate("the stream does not exist");
  if (stream->gpu != host_thread().gpu) return violate("the stream is not on the current GPU");
  return gpu_status();
}

bool Call::advance(Stream& stream) const {
  run_ready_work(stream);
  // What is left waits for other GPUs, which go on by themselves.
  for (bool ran = true; ran && !stream.queue.empty();) {
    ran = false;
    for (const auto& [handle, other] : state().streams) ran |= run_ready_work(*other);
    ran |= run_ready_work(stream);
  }
  return stream.queue.empty();
}

cudaError_t Call::drain(Stream& stream) {
  while (!advance(stream) && !state().gpus[stream.gpu].failed) {
    if (changed.wait_for(lock_, hang_limit) == std::cv_status::timeout) {
      return violate("a call waits for ever on a collective");
    }
  }
  return state().gpus[stream.gpu].failed ? fail(cudaErrorLaunchFailure) : cudaSuccess;
}

cudaError_t fail(cudaError_t error) {
  return host_thread().last_error = error;
}

cudaError_t violate(std::string rule) {
  state().violations.push_back(std::move(rule));
  return fail(cudaErrorInvalidValue);
}

const char* explain(const char* error) {
  if (state().violations.empty()) return error;
  thread_local std::string text;
  text = fmt::format("{} ({})", error, state().violations.back());
  return text.c_str();
}

bool interrupts_capture(const char* call) {
  Stream* stream = host_thread().capturing;
  if (stream == nullptr) return false;
  stream->capture_spoiled = true;
  violate(fmt::format("{} during a capture", call));
  return true;
}

const Allocation* allocation_of(const void* start, std::size_t size) {
  const auto* first = static_cast<const unsigned char*>(start);
  const auto after = state().allocations.upper_bound(first);
  if (after == state().allocations.begin()) return nullptr;
  const auto& [base, allocation] = *std::prev(after);
  const auto offset =
      reinterpret_cast<std::uintptr_t>(first) - reinterpret_cast<std::uintptr_t>(base);
  const std::size_t room = allocation.memory.size();
  return offset <= room && size <= room - offset ? &allocation : nullptr;
}

bool is_on_gpu(int gpu, const void* start, std::size_t size) {
  const Allocation* allocation = allocation_of(start, size);
  return allocation != nullptr && allocation->gpu == gpu;
}

void enqueue(Stream& stream, Work work) {
  if (stream.capture) return stream.capture->push_back(std::move(work));
  stream.queue.push_back(std::move(work));
  stream.queried = false;
}

void enqueue_task(Stream& stream, std::function<void()> task) {
  enqueue(stream, {[task = std::move(task)] {
            task();
            return true;
          }});
}

void install(const MachineSpec& spec) {
  const Call call;
  state() = State{spec};
  host_thread() = {};
}

void fail_gpu(int gpu) {
  const Call call;
  state().gpus.at(gpu).failed = true;
}

void cut_links() {
  const Call call;
  state().links_cut = true;
}

void set_fault(const std::string& fault) {
  const Call call;
  state().spec.fault = fault;
}

std::vector<std::string> violations() {
  const Call call;
  return state().violations;
}

std::size_t live_resources() {
  const Call call;
  const State& machine = state();
  return machine.allocations.size() + machine.streams.size() + machine.graphs.size() +
         machine.graph_execs.size() + machine.events.size() + machine.library_objects;
}

std::size_t graph_launches() {
  const Call call;
  return state().graph_launches;
}

std::size_t fp8_products() {
  const Call call;
  return state().fp8_products;
}

std::size_t most_sums_in_flight() {
  const Call call;
  return state().most_sums_in_flight;
}

std::size_t work_pending() {
  const Call call;
  std::size_t count = 0;
  for (const auto& [handle, stream] : state().streams) count += stream->queue.size();
  return count;
}

std::set<DType> types_summed() {
  const Call call;
  return state().types_summed;
}

std::set<BarrierSite> barriers_reached() {
  const Call call;
  return state().schedule.reached;
}

}  // namespace troupe::shim
