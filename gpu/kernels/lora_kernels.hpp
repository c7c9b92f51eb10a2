// The two halves of an adapter's update. All that changes between steps is in the GPU's memory, so
// a graph can replay them with any adapters.
#pragma once

#include <cstdint>

#include <cuda_runtime.h>

#include "model/device/tensor.hpp"

namespace troupe::cuda {

/// One slot's update of a matrix.
struct SlotUpdate {
  int total_rank = 0;  ///< The rows of A. 0 is no update.
  int b_stride = 0;    ///< Of the rows of B, in whole packs.
};

/// The rows of A that one output's row of B meets.
struct RankRun {
  std::int32_t first = 0;
  std::int32_t count = 0;
};

/// A matrix's updates, for all slots. A and B are in the device's 16-bit type.
struct SlotFactors {
  int inputs;
  int outputs;  ///< As they are stacked in the matrix.
  int max_total_rank;
  int max_b_stride;
  const SlotUpdate* updates;  ///< [slots]
  const void* a;              ///< [slots, max total rank, inputs in whole packs]
  const void* b;              ///< [slots, outputs * max B stride]
  const RankRun* runs;        ///< [slots, outputs]
};

/// reduced[row] = A in[row]
struct ReduceToRanksArgs {
  DType dtype;
  int rows;
  const std::int32_t* row_slots;  ///< -1 is no adapter.
  SlotFactors factors;
  const void* in;
  float* reduced;  ///< [rows, max total rank]
};

/// products[row] += B reduced[row]
struct ExpandFromRanksArgs {
  DType dtype;
  DType out_dtype;  ///< `dtype` or f32.
  int rows;
  const std::int32_t* row_slots;
  SlotFactors factors;
  const float* reduced;
  void* products;  ///< [rows, outputs]
};

void enqueue(const ReduceToRanksArgs& args, cudaStream_t stream);
void enqueue(const ExpandFromRanksArgs& args, cudaStream_t stream);

}  // namespace troupe::cuda
