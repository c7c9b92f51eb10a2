// The shared memory whose size is given at launch.
#pragma once

#include <cuda_runtime.h>

namespace troupe::cuda {

/// Aligned to 128 bytes, and not initialized.
__device__ inline unsigned char* dynamic_shared() {
  extern __shared__ __align__(128) unsigned char bytes[];
  return bytes;
}

}  // namespace troupe::cuda
