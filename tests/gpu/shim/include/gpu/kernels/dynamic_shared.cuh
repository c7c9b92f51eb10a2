// Stands in for the back end's header of the same path, whose `extern __shared__` has no host form.
#pragma once

#include <cuda_runtime.h>

namespace troupe::cuda {

inline unsigned char* dynamic_shared() {
  return shim::dynamic_shared_memory();
}

}  // namespace troupe::cuda
