// The kernels that route rows to experts, and that multiply by the matrices of a stack.
//
// A pick is one of a row's chosen experts. Row r has picks r * top_k and on, in order of id.
#pragma once

#include <cstdint>

#include <cuda_runtime.h>

#include "gpu/kernels/coded_kernels.hpp"
#include "model/device/routing.hpp"
#include "model/device/tensor.hpp"

namespace troupe::cuda {

/// The most rows that share one reading of a matrix, in the simple kernel.
inline constexpr int stack_tile_rows = 32;
/// The router keeps four numbers for each in the 48 KiB of shared memory that any kernel may have.
inline constexpr int max_experts = 3000;

struct RouteArgs {
  RoutingRule rule;
  int rows;
  int stride;  ///< Of `logits`.
  const float* logits;
  const float* bias;
  const float* scales;
  std::int32_t* experts;  ///< [picks]. They are valid ids even if a row's logits are not finite.
  float* weights;         ///< [picks]. For such a row they are NaN.
};

/// Some picks of one expert, which are consecutive in the sorted order.
struct PickTile {
  std::int32_t expert;
  std::int32_t first;
  std::int32_t count;
};

/// The picks sorted by expert, and cut into tiles. An expert's own picks are in no order.
struct SortedPicks {
  int max_tiles;  ///< A bound that holds for any routing. The tiles left over have no picks.
  std::int32_t* order;
  PickTile* tiles;
};

struct SortPicksArgs {
  int num_picks;
  int num_experts;
  int tile_rows;
  const std::int32_t* experts;
  std::int32_t* counts;  ///< Scratch, [experts].
  SortedPicks sorted;
};

/// Rows of `in` times matrices of a stack, plus their bias. The rows may have any alignment.
struct StackProduct {
  DType dtype;
  int inputs;
  int outputs;
  int weight_stride;
  std::int64_t matrix_stride;
  const void* weights;  ///< Null if they are `coded`.
  CodedWeights coded;
  const float* bias;  ///< [matrices, outputs], or null.
  int in_stride;
  int out_stride;
  const void* in;
  void* out;
};

/// Row p of `out` is pick p's expert times row p / `picks_per_row` of `in`.
struct ExpertProductArgs {
  StackProduct product;
  int picks_per_row;
  SortedPicks sorted;
};

struct HeadProductArgs {
  StackProduct product;
  int rows;
  int num_heads;
};

struct SumPicksArgs {
  DType dtype;
  int rows;
  int stride;
  int top_k;
  const float* weights;  ///< [picks]
  const void* results;   ///< [picks, stride]
  void* out;
};

void enqueue(const RouteArgs& args, cudaStream_t stream);
void enqueue(const SortPicksArgs& args, cudaStream_t stream);
void enqueue(const SumPicksArgs& args, cudaStream_t stream);
void enqueue(const ExpertProductArgs& args, cudaStream_t stream);
void enqueue(const HeadProductArgs& args, cudaStream_t stream);

}  // namespace troupe::cuda
