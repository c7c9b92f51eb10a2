// The matrix product, with its bias, activation and gate.
#pragma once

#include <span>
#include <vector>

#include "cpu/coded/coded_linear.hpp"
#include "cpu/matmul/packed_matrix.hpp"
#include "cpu/matmul/product.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace troupe::cpu {

/// Each output is summed in input order, so its bits depend on neither the batch nor the threads.
/// Nothing is written past the width of `out`.
class Linear {
 public:
  explicit Linear(ThreadPool& pool) : pool_(pool), coded_(pool) {}

  /// Makes room to quantize an input of this size.
  void reserve(int rows, int width);
  /// Makes room for this many products at once.
  void reserve_products(int count);

  void run(const Rows& in, const PackedMatrix& matrix, const Rows& out,
           const RowUpdate* updates = nullptr);
  /// Shares out the work of all the products together. Their matrices have no input gains.
  void run_all(std::span<const Product> products);
  /// Device::linear_by_head.
  void run_by_head(const Rows& in, std::span<const PackedMatrix> heads, const Rows& out);

 private:
  Rows quantize(const Rows& in, const PackedMatrix& matrix);
  std::size_t stage(std::span<const Product> products);

  ThreadPool& pool_;
  CodedLinear coded_;
  Mapping quantized_;
  Mapping scaled_row_;
  std::vector<Product> of_heads_;
  std::vector<Product> staged_;  ///< With their inputs as the kernels take them.
  std::vector<int> ends_;        ///< For each of those: where its rows, and later its tasks, end.
};

}  // namespace troupe::cpu
