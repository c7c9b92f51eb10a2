// Products of FP8 codes with rows that are rounded to FP8 first, by cuBLASLt. Its scales for each
// row and for each span exist only on compute capability 9.0.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/fast_weights.hpp"
#include "gpu/matmul.hpp"
#include "gpu/scratch.hpp"

namespace troupe::cuda {

class Fp8Products {
 public:
  Fp8Products(DType dtype, int capability, Matmul& matmul, Queue& queue)
      : dtype_(dtype), capability_(capability), matmul_(matmul), queue_(queue) {}

  bool can_multiply(const FastWeights& weights) const;
  /// Lists its scales, and makes room for its rows.
  void prepare(FastMatrix& matrix);
  void reserve_rows(int rows);
  /// Also writes the rows of `out` up to the next multiple of 16. Returns false, and does nothing,
  /// if cuBLASLt has no algorithm for the shape.
  bool run(const ProductShape& shape, const FastMatrix& matrix, const void* in, void* out);
  /// Lets the room grow again after a trial.
  void release();

 private:
  DType dtype_;
  int capability_;
  Matmul& matmul_;
  Queue& queue_;
  int max_rows_ = 0;
  int max_inputs_ = 0;
  Scratch<std::uint8_t> codes_;
  Scratch<float> scales_;
};

}  // namespace troupe::cuda
