// NCCL's blocking communicators. As on one real host, no rank notices that another has gone.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <string_view>
#include <thread>
#include <utility>

#include <nccl.h>

#include "gpu/runtime/nccl_library.hpp"
#include "model/device/convert.hpp"
#include "tests/gpu/shim/state.hpp"

namespace troupe::shim {

struct Reduction {
  const void* from = nullptr;
  void* to = nullptr;
  std::size_t count = 0;
  DType dtype = DType::f32;
};

using Ranks = std::vector<Communicator*>;

struct Communicator {
  Ranks* ranks = nullptr;
  int gpu = 0;
  bool aborted = false;
  std::optional<Reduction> offered;  ///< By the stream that has come to it.
  bool reduced = false;              ///< By the last rank to come.
};

namespace {

// Never freed, so that the use of an aborted communicator is reported rather than undefined.
std::deque<Ranks> groups;
std::deque<Communicator> communicators;

thread_local int group_depth = 0;

ncclResult_t refuse(const char* rule) {
  violate(rule);
  return ncclInvalidUsage;
}

bool links_stall() {
  const Call call;
  return has_fault("links");
}

bool links_at_start() {
  const char* setting = std::getenv("NCCL_RUNTIME_CONNECT");
  return setting != nullptr && std::string_view(setting) == "0";
}

void reduce(const Ranks& ranks) {
  const Reduction first = *ranks.front()->offered;
  std::vector<float> sums(first.count);
  std::vector<float> terms(first.count);
  for (const Communicator* rank : ranks) {
    widen(static_cast<const std::byte*>(rank->offered->from), first.dtype, terms);
    std::ranges::transform(sums, terms, sums.begin(), std::plus());
  }
  for (Communicator* rank : ranks) {
    narrow(sums, first.dtype, static_cast<std::byte*>(rank->offered->to));
    rank->offered.reset();
    rank->reduced = true;
  }
}

bool attempt_reduction(Communicator& own, const Reduction& reduction) {
  if (own.aborted || std::exchange(own.reduced, false)) return true;
  own.offered = reduction;
  if (state().links_cut) return false;
  for (const Communicator* peer : *own.ranks) {
    if (!peer->offered || peer->aborted || state().gpus[peer->gpu].failed) return false;
    if (peer->offered->count != reduction.count || peer->offered->dtype != reduction.dtype) {
      violate("ranks disagree on the size or type of a collective");
      state().gpus[own.gpu].failed = true;
      return false;
    }
  }
  reduce(*own.ranks);
  own.reduced = false;
  return true;
}

template <class Graphs>
bool captured_in(const Graphs& graphs, const Communicator* communicator) {
  return std::ranges::any_of(graphs, [&](const auto& entry) {
    return std::ranges::count(entry.second->work, communicator, &Work::communicator) > 0;
  });
}

}  // namespace
}  // namespace troupe::shim

using namespace troupe::shim;

const char* ncclGetErrorString(ncclResult_t result) {
  const Call call;
  return explain(std::array{"success", "GPU fault", "misuse", "link down"}.at(result));
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const Call call;
  groups.emplace_back();
  *id = {groups.size()};
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  while (links_stall()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const Call call;
  if (group_depth == 0) return refuse("no group was started");
  --group_depth;
  return state().links_cut ? ncclRemoteError : ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int num_ranks, ncclUniqueId id,
                                    int rank, ncclConfig_t* config) {
  const Call call;
  if (call.gpu_status() != cudaSuccess) return ncclUnhandledCudaError;
  if (config == nullptr || !config->shim_initialized) return refuse("a bad configuration");
  if (config->blocking != 1) return refuse("a non-blocking communicator starts a thread a call");
  if (group_depth == 0) return refuse("outside a group, the first rank waits for ever");
  if (id.shim_number == 0 || id.shim_number > groups.size()) return refuse("an unknown id");
  Ranks& ranks = groups[id.shim_number - 1];
  if (ranks.empty()) ranks.resize(num_ranks);
  if (std::ssize(ranks) != num_ranks || rank < 0 || rank >= num_ranks || ranks[rank] != nullptr) {
    return refuse("a rank is out of range or taken");
  }
  for (const Communicator* peer : ranks) {
    if (peer != nullptr && peer->gpu == host_thread().gpu) return refuse("two ranks share a GPU");
  }
  *communicator = ranks[rank] = &communicators.emplace_back(&ranks, host_thread().gpu);
  ++state().library_objects;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* status) {
  const Call call;
  if (communicator == nullptr || communicator->aborted) return refuse("no such communicator");
  *status = state().links_cut ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  const Call call;
  if (communicator == nullptr) return ncclSuccess;
  if (communicator->aborted) return refuse("no such communicator");
  communicator->aborted = true;
  --state().library_objects;
  if (captured_in(state().graphs, communicator) || captured_in(state().graph_execs, communicator)) {
    return refuse("an abort waits for ever on a graph that holds its communicator");
  }
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t /*operation*/, ncclComm_t communicator,
                           cudaStream_t stream) {
  using troupe::DType;
  const Call call;
  if (communicator == nullptr || communicator->aborted) return refuse("no such communicator");
  if (!links_at_start()) return refuse("a sum may wait for ever on the host, to link the ranks");
  const int gpu = communicator->gpu;
  if (!state().streams.contains(stream) || stream->gpu != gpu) {
    return refuse("the stream is not on the communicator's GPU");
  }
  if (state().gpus[gpu].failed) return ncclUnhandledCudaError;
  const DType dtype = std::array{DType::f32, DType::f16, DType::bf16}.at(type);
  const std::size_t bytes = count * size_of(dtype);
  if (!is_on_gpu(gpu, from, bytes) || !is_on_gpu(gpu, to, bytes)) {
    return refuse("a collective reaches outside the GPU's allocations");
  }
  const Work work{[=] { return attempt_reduction(*communicator, {from, to, count, dtype}); },
                  communicator};
  state().types_summed.insert(dtype);
  enqueue(*stream, work);
  const auto in_flight = std::ranges::count(stream->queue, communicator, &Work::communicator);
  state().most_sums_in_flight = std::max<std::size_t>(state().most_sums_in_flight, in_flight);
  return ncclSuccess;
}

const troupe::cuda::NcclLibrary& troupe::cuda::nccl_library() {
  static constexpr NcclLibrary library{.get_unique_id = ncclGetUniqueId,
                                       .group_start = ncclGroupStart,
                                       .group_end = ncclGroupEnd,
                                       .comm_init_rank_config = ncclCommInitRankConfig,
                                       .comm_get_async_error = ncclCommGetAsyncError,
                                       .comm_abort = ncclCommAbort,
                                       .all_reduce = ncclAllReduce,
                                       .get_error_string = ncclGetErrorString};
  return library;
}
