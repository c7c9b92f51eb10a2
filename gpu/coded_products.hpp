// Products with a quantized matrix. A few rows meet its codes directly. For more, it is decoded a
// slab of outputs at a time, and cuBLASLt multiplies by each slab. Both ways have a simple kernel
// for any codec, and a fast one for the commonest. FP8 has a third way, in fp8_products.hpp.
#pragma once

#include <cstddef>

#include "gpu/fp8_products.hpp"
#include "gpu/matmul.hpp"
#include "gpu/runtime/fast_paths.hpp"
#include "gpu/scratch.hpp"
#include "gpu/weights.hpp"

namespace troupe::cuda {

class CodedProducts {
 public:
  CodedProducts(DType dtype, int capability, Matmul& matmul, FastPaths& fast_paths, Queue& queue)
      : dtype_(dtype),
        matmul_(matmul),
        fast_paths_(fast_paths),
        queue_(queue),
        fp8_products_(dtype, capability, matmul, queue) {}

  /// Makes room for this matrix's products, which all matrices share, and checks its fast paths.
  void prepare(LoadedMatrix& matrix);
  void reserve_rows(int rows) { fp8_products_.reserve_rows(rows); }
  /// It may write the rows of `out` up to the next multiple of `padded_row_unit`.
  void run(const ProductShape& shape, const LoadedMatrix& matrix, const void* in, std::byte* out);

 private:
  void check_fast_paths(LoadedMatrix& matrix);
  void run_simply(const ProductShape& shape, const LoadedMatrix& matrix, const void* in,
                  std::byte* out);
  void run_fast(const ProductShape& shape, const FastWeights& weights, const void* in,
                std::byte* out);
  /// `decode(first, outputs, slab)` enqueues the writing of so many outputs.
  template <class Decode>
  void run_in_slabs(const ProductShape& shape, const void* in, std::byte* out, Decode decode);

  DType dtype_;
  Matmul& matmul_;
  FastPaths& fast_paths_;
  Queue& queue_;
  Fp8Products fp8_products_;
  Scratch<std::byte> slab_;
};

}  // namespace troupe::cuda
