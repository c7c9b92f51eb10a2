#include "gpu/kernels/kernel_tools.cuh"
#include "gpu/kernels/lora_kernels.hpp"

namespace troupe::cuda {
namespace {

constexpr int reduce_warps = 4;
constexpr int expand_threads = 128;

/// A warp for each row and rank, whose lanes take the inputs' packs in turn.
template <class T>
__global__ void reduce_to_ranks(ReduceToRanksArgs args) {
  const SlotFactors& factors = args.factors;
  const std::int64_t row = blockIdx.x;
  const std::int64_t slot = args.row_slots[row];
  const int rank = static_cast<int>(blockIdx.y) * reduce_warps + thread_index() / warp_lanes;
  if (slot < 0 || rank >= factors.updates[slot].total_rank) return;
  const int lane = thread_index() % warp_lanes;
  const int stride = (factors.inputs + pack_size - 1) / pack_size * pack_size;
  const T* in = static_cast<const T*>(args.in) + row * stride;
  const T* a = static_cast<const T*>(factors.a) + (slot * factors.max_total_rank + rank) * stride;
  float sum = 0;
  for (int column = lane * pack_size; column < stride; column += warp_lanes * pack_size) {
    const Pack weights = load_pack(a + column);
    const Pack values = load_pack(in + column);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      if (column + i < factors.inputs) sum += weights.at[i] * values.at[i];  // Padding may be NaN.
    }
  }
  sum = reduce_lanes(sum, Sum());
  if (lane == 0) args.reduced[row * factors.max_total_rank + rank] = sum;
}

/// A thread for each row and output.
template <class T>
__global__ void expand_from_ranks(ExpandFromRanksArgs args) {
  const SlotFactors& factors = args.factors;
  const std::int64_t row = blockIdx.x;
  const std::int64_t slot = args.row_slots[row];
  const int output = static_cast<int>(blockIdx.y) * expand_threads + thread_index();
  if (slot < 0 || output >= factors.outputs || factors.updates[slot].total_rank == 0) return;
  const RankRun run = factors.runs[slot * factors.outputs + output];
  if (run.count == 0) return;
  const T* b = static_cast<const T*>(factors.b) + slot * factors.outputs * factors.max_b_stride +
               std::int64_t{output} * factors.updates[slot].b_stride;
  const float* reduced = args.reduced + row * factors.max_total_rank + run.first;
  float sum = 0;
  for (int first = 0; first < run.count; first += pack_size) {
    const Pack weights = load_pack(b + first);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      if (first + i < run.count) sum += weights.at[i] * reduced[first + i];
    }
  }
  const std::int64_t at = row * factors.outputs + output;
  if (args.out_dtype == DType::f32) {
    static_cast<float*>(args.products)[at] += sum;
  } else {
    T* product = static_cast<T*>(args.products) + at;
    *product = from_float<T>(to_float(*product) + sum);
  }
}

}  // namespace

void enqueue(const ReduceToRanksArgs& args, cudaStream_t stream) {
  const Geometry geometry{dim3(args.rows, divide_up(args.factors.max_total_rank, reduce_warps)),
                          reduce_warps * warp_lanes};
  with_element(args.dtype, [&]<class T>(T) { launch(reduce_to_ranks<T>, geometry, args, stream); });
}

void enqueue(const ExpandFromRanksArgs& args, cudaStream_t stream) {
  const Geometry geometry{dim3(args.rows, divide_up(args.factors.outputs, expand_threads)),
                          expand_threads};
  with_element(args.dtype,
               [&]<class T>(T) { launch(expand_from_ranks<T>, geometry, args, stream); });
}

}  // namespace troupe::cuda
