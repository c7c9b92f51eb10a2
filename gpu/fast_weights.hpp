// Finds out whether the fast kernels can read a matrix or a stack.
#pragma once

#include <optional>
#include <string>

#include "gpu/kernels/fast_kernels.hpp"
#include "gpu/runtime/queue.hpp"

namespace troupe::cuda {

struct LoadedMatrix;

struct FastMatrix {
  FastWeights weights;
  std::string shape;  ///< For the log. Matrices that the kernels treat alike have the same.
  DeviceArray<MatrixStart> stack;  ///< What `weights.stack` points to.
  DeviceArray<float> scales;       ///< Null unless cuBLASLt multiplies its FP8 codes.
};

std::optional<FastMatrix> make_fast(const LoadedMatrix& matrix, Queue& queue);

}  // namespace troupe::cuda
