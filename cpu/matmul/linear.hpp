// The matrix product, with its bias, activation and gate.
#pragma once

#include "cpu/matmul/packed_matrix.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace troupe::cpu {

class Linear {
 public:
  explicit Linear(ThreadPool& pool) : pool_(pool) {}

  /// Makes room to quantize an input of this size.
  void reserve(int rows, int width);

  /// Each output is summed in input order, so its bits depend on neither the batch nor the threads.
  void run(const Rows& in, const PackedMatrix& matrix, const Rows& out);

 private:
  Rows quantize(const Rows& in, const PackedMatrix& matrix);

  ThreadPool& pool_;
  Mapping quantized_;
  Mapping scaled_row_;
};

}  // namespace troupe::cpu
