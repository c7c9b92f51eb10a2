#include "gpu/runtime/status.hpp"

#include <stdexcept>

#include <fmt/core.h>

namespace troupe::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(
      fmt::format("CUDA failed while {}: {}", doing, cudaGetErrorString(status)));
}

}  // namespace troupe::cuda
