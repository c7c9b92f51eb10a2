#include "tests/gpu/peek_kernel.hpp"

#include <utility>

#include "gpu/kernels/dynamic_shared.cuh"

namespace troupe::test {

__global__ void peek_shared(int* out) {
  __shared__ int word;
  out[2 * blockIdx.x] = std::exchange(word, 1);
  out[2 * blockIdx.x + 1] = std::exchange(*reinterpret_cast<int*>(cuda::dynamic_shared()), 1);
}

}  // namespace troupe::test
