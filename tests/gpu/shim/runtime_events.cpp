// The runtime's events. Waiting for one runs no work that was enqueued after it.
#include <utility>

#include "tests/gpu/shim/state.hpp"

namespace troupe::shim {
namespace {

cudaError_t run_as_far_as(const Call& call, const Event& event) {
  const bool& failed = state().gpus[event.gpu].failed;
  while (!*event.is_reached && !failed) {
    std::deque<Work>& queue = event.stream->queue;
    if (!queue.front().attempt()) {
      call.advance(*event.stream);  // A collective needs the other GPUs to move.
      break;
    }
    queue.pop_front();
  }
  if (failed) return fail(cudaErrorLaunchFailure);
  return *event.is_reached ? cudaSuccess : cudaErrorNotReady;
}

}  // namespace
}  // namespace troupe::shim

using namespace troupe::shim;

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const Call call;
  if (const cudaError_t error = call.gpu_status()) return error;
  if (flags != cudaEventDisableTiming) return violate("only events without a time are emulated");
  *event = state().events.add({host_thread().gpu});
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const Call call;
  return state().events.erase(event) == 1 ? cudaSuccess : violate("the event does not exist");
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Call call;
  if (const cudaError_t error = call.stream_status(stream)) return error;
  if (interrupts_capture("recording an event")) return cudaErrorInvalidValue;
  if (!state().events.contains(event) || event->gpu != stream->gpu) {
    return violate("the event does not exist on the stream's GPU");
  }
  *event = {event->gpu, stream, std::make_shared<bool>(false)};
  enqueue_task(*stream, [is_reached = event->is_reached] { *is_reached = true; });
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const Call call;
  if (!state().events.contains(event)) return violate("the event does not exist");
  // As for a stream, work is never done at the first asking.
  if (!std::exchange(event->queried, true) && !*event->is_reached) return cudaErrorNotReady;
  return run_as_far_as(call, *event);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const Call call;
  if (!state().events.contains(event)) return violate("the event does not exist");
  const cudaError_t status = run_as_far_as(call, *event);
  return status == cudaErrorNotReady ? violate("an event is awaited behind a collective") : status;
}
