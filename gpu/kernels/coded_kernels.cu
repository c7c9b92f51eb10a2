#include "gpu/kernels/coded_kernels.hpp"
#include "gpu/kernels/coded_tools.cuh"

namespace troupe::cuda {
namespace {

constexpr int direct_warps = 4;
constexpr int slab_threads = 128;

/// A warp for each output, whose lanes take its packs in turn.
template <class T>
__global__ void multiply_directly(DirectProductArgs args) {
  const int output = static_cast<int>(blockIdx.x) * direct_warps + thread_index() / warp_lanes;
  if (output >= args.outputs) return;
  const int lane = thread_index() % warp_lanes;
  const PackedRow packed = find_row(args.weights, 0, output);
  float sums[max_direct_rows] = {};
  for (int column = lane * pack_size; column < args.inputs; column += warp_lanes * pack_size) {
    const Pack weights = decode_pack<T>(packed, column, args.inputs);
#pragma unroll
    for (int row = 0; row < max_direct_rows; ++row) {
      if (row >= args.rows) continue;
      const T* from = static_cast<const T*>(args.in) + std::int64_t{row} * args.in_stride + column;
      const Pack in = zero_from(load_pack(from), args.inputs - column);  // Padding may be NaN.
#pragma unroll
      for (int i = 0; i < pack_size; ++i) sums[row] += weights.at[i] * in.at[i];
    }
  }
#pragma unroll
  for (int row = 0; row < max_direct_rows; ++row) {
    if (row >= args.rows) continue;
    const float sum = reduce_lanes(sums[row], Sum());
    const std::int64_t at = std::int64_t{row} * args.outputs + output;
    if (lane != 0) continue;
    if (args.out_dtype == DType::f32) {
      static_cast<float*>(args.out)[at] = sum;
    } else {
      static_cast<T*>(args.out)[at] = from_float<T>(sum);
    }
  }
}

/// A thread for each pack.
template <class T>
__global__ void decode_slab(DecodeSlabArgs args) {
  const std::int64_t at = (std::int64_t{blockIdx.x} * slab_threads + thread_index()) * pack_size;
  const auto row = static_cast<int>(at / args.stride);
  if (row >= args.outputs) return;
  const PackedRow packed = find_row(args.weights, 0, args.first_output + row);
  store_pack(decode_pack<T>(packed, static_cast<int>(at % args.stride), args.inputs),
             static_cast<T*>(args.out) + at);
}

}  // namespace

void enqueue(const DirectProductArgs& args, cudaStream_t stream) {
  const Geometry geometry{dim3(divide_up(args.outputs, direct_warps)), direct_warps * warp_lanes};
  with_element(args.dtype,
               [&]<class T>(T) { launch(multiply_directly<T>, geometry, args, stream); });
}

void enqueue(const DecodeSlabArgs& args, cudaStream_t stream) {
  const std::int64_t packs = std::int64_t{args.outputs} * args.stride / pack_size;
  const Geometry geometry{dim3(static_cast<unsigned>(divide_up(packs, slab_threads))),
                          slab_threads};
  with_element(args.dtype, [&]<class T>(T) { launch(decode_slab<T>, geometry, args, stream); });
}

}  // namespace troupe::cuda
