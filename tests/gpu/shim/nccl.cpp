// NCCL's non-blocking communicators. As on one real host, no rank notices that another has gone.
#include <algorithm>
#include <array>
#include <deque>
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
  bool connecting = false;  ///< Has asked for a collective, which the first time needs all ranks.
  int num_sums = 0;
  int polls_left = 0;  ///< Until the call in progress may finish.
  std::function<void()> on_finish;
  std::optional<Reduction> offered;  ///< By the stream that has come to it.
  bool reduced = false;              ///< By the last rank to come.
};

namespace {

constexpr int polls_per_call = 2;
/// NCCL may enqueue a sum before the call returns, or leave that to a thread. Most are left here.
constexpr int sums_per_direct_one = 3;

// Never freed, so that the use of an aborted communicator is reported rather than undefined.
std::deque<Ranks> groups;
std::deque<Communicator> communicators;

thread_local int group_depth = 0;
thread_local bool group_in_progress = false;

ncclResult_t refuse(const char* rule) {
  violate(rule);
  return ncclInvalidUsage;
}

ncclResult_t begin_background_call(Communicator& communicator) {
  communicator.polls_left = polls_per_call;
  if (group_depth == 0) return ncclInProgress;
  group_in_progress = true;
  return ncclSuccess;
}

bool peers_have_called(const Communicator& own) {
  return std::ranges::all_of(*own.ranks, [&](const Communicator* peer) {
    return peer != nullptr && (!own.connecting || peer->connecting);
  });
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
  return explain(std::array{"success", "GPU fault", "misuse", "link down", "busy"}.at(result));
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
  const Call call;
  if (group_depth == 0) return refuse("no group was started");
  --group_depth;
  return group_depth == 0 && std::exchange(group_in_progress, false) ? ncclInProgress : ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int num_ranks, ncclUniqueId id,
                                    int rank, ncclConfig_t* config) {
  const Call call;
  if (call.gpu_status() != cudaSuccess) return ncclUnhandledCudaError;
  if (config == nullptr || !config->shim_initialized || config->blocking != 0) {
    return refuse("a communicator needs an initialized, non-blocking configuration");
  }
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
  return begin_background_call(**communicator);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* status) {
  const Call call;
  if (communicator == nullptr || communicator->aborted) return refuse("no such communicator");
  if (state().links_cut) {
    *status = ncclRemoteError;
    return ncclSuccess;
  }
  int& polls_left = communicator->polls_left;
  if (polls_left > 0 && group_depth == 0 && peers_have_called(*communicator)) --polls_left;
  if (polls_left == 0 && communicator->on_finish) std::exchange(communicator->on_finish, {})();
  *status = polls_left > 0 ? ncclInProgress : ncclSuccess;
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
  if (communicator->polls_left > 0) return refuse("the communicator's last call is in progress");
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
  communicator->connecting = true;
  if (++communicator->num_sums % sums_per_direct_one == 0) {
    enqueue(*stream, work);
    return ncclSuccess;
  }
  communicator->on_finish = [=] { enqueue(*stream, work); };
  return begin_background_call(*communicator);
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
