// NCCL's functions, looked up at run time so that a lone GPU needs no NCCL.
#pragma once

#include <nccl.h>

namespace troupe::cuda {

struct NcclLibrary {
  decltype(&ncclGetUniqueId) get_unique_id = nullptr;
  decltype(&ncclGroupStart) group_start = nullptr;
  decltype(&ncclGroupEnd) group_end = nullptr;
  decltype(&ncclCommInitRankConfig) comm_init_rank_config = nullptr;
  decltype(&ncclCommGetAsyncError) comm_get_async_error = nullptr;
  decltype(&ncclCommAbort) comm_abort = nullptr;
  decltype(&ncclAllReduce) all_reduce = nullptr;
  decltype(&ncclGetErrorString) get_error_string = nullptr;
};

/// Opens the library on first use. Throws a SetupError if it is missing.
const NcclLibrary& nccl_library();

}  // namespace troupe::cuda
