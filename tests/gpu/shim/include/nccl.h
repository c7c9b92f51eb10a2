// The calls of NCCL that the back end makes, for emulated GPUs.
#pragma once

#include <cstddef>
#include <cstdint>

#include <cuda_runtime.h>

namespace troupe::shim {
struct Communicator;
}  // namespace troupe::shim

using ncclComm_t = troupe::shim::Communicator*;

enum ncclResult_t {
  ncclSuccess,
  ncclUnhandledCudaError,
  ncclInvalidUsage,
  ncclRemoteError,
};
enum ncclDataType_t { ncclFloat32, ncclFloat16, ncclBfloat16 };
enum ncclRedOp_t { ncclSum };

struct ncclUniqueId {
  std::uint64_t shim_number;
};

struct ncclConfig_t {
  bool shim_initialized;
  int blocking;
};

#define NCCL_CONFIG_INITIALIZER {true, 1}

const char* ncclGetErrorString(ncclResult_t result);
ncclResult_t ncclGetUniqueId(ncclUniqueId* id);
ncclResult_t ncclGroupStart();
ncclResult_t ncclGroupEnd();
ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int num_ranks, ncclUniqueId id,
                                    int rank, ncclConfig_t* config);
ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* status);
ncclResult_t ncclCommAbort(ncclComm_t communicator);
ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream);
