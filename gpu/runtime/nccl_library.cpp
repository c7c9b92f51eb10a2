#include "gpu/runtime/nccl_library.hpp"

#include "gpu/runtime/nvidia_packages.hpp"
#include "gpu/runtime/shared_library.hpp"

namespace troupe::cuda {
namespace {

NcclLibrary open_nccl() {
  const std::string name = "libnccl.so.2";
  supply_from_nvidia_packages(name);
  const SharedLibrary library(name, "install NCCL, or use --tensor-parallel-size 1");
  NcclLibrary nccl;
  library.find("ncclGetUniqueId", nccl.get_unique_id);
  library.find("ncclGroupStart", nccl.group_start);
  library.find("ncclGroupEnd", nccl.group_end);
  library.find("ncclCommInitRankConfig", nccl.comm_init_rank_config);
  library.find("ncclCommGetAsyncError", nccl.comm_get_async_error);
  library.find("ncclCommAbort", nccl.comm_abort);
  library.find("ncclAllReduce", nccl.all_reduce);
  library.find("ncclGetErrorString", nccl.get_error_string);
  return nccl;
}

}  // namespace

const NcclLibrary& nccl_library() {
  static const NcclLibrary nccl = open_nccl();
  return nccl;
}

}  // namespace troupe::cuda
