// Turns a failed call to the CUDA runtime into an exception.
#pragma once

#include <cuda_runtime.h>

namespace troupe::cuda {

/// Throws std::runtime_error unless `status` is success. `doing` completes "CUDA failed while".
void check(cudaError_t status, const char* doing);

}  // namespace troupe::cuda
