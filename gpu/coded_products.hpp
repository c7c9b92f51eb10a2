// Products with a quantized matrix. A few rows meet its codes directly. For more, it is decoded a
// slab of outputs at a time, and cuBLASLt multiplies by each slab.
#pragma once

#include <cstddef>

#include "gpu/matmul.hpp"
#include "gpu/scratch.hpp"
#include "gpu/weights.hpp"

namespace troupe::cuda {

class CodedProducts {
 public:
  CodedProducts(DType dtype, Matmul& matmul, Queue& queue)
      : dtype_(dtype), matmul_(matmul), queue_(queue) {}

  /// Makes room for this matrix's slabs. All matrices share it.
  void reserve(const LoadedMatrix& matrix);
  void run(const ProductShape& shape, const CodedWeights& weights, const void* in, std::byte* out);

 private:
  DType dtype_;
  Matmul& matmul_;
  Queue& queue_;
  Scratch<std::byte> slab_;
};

}  // namespace troupe::cuda
