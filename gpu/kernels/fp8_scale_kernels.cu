// Prepares both factors of cuBLASLt's FP8 product.

#include "gpu/kernels/fast_kernels.hpp"
#include "gpu/kernels/kernel_tools.cuh"
#include "gpu/kernels/ptx.cuh"

namespace troupe::cuda {
namespace {

constexpr int threads = 256;
constexpr int span_lanes = fp8_span / pack_size;
constexpr float greatest_e4m3 = 448;

template <class T>
__device__ __forceinline__ Pack load_input(const RoundRowsArgs& args, int row, int column) {
  if (row >= args.rows) return {};
  return load_pack(static_cast<const T*>(args.in) + std::int64_t{row} * args.inputs + column);
}

/// Infinity if any element is not finite.
__device__ __forceinline__ float greatest_size(const Pack& pack, float size) {
#pragma unroll
  for (const float value : pack.at) size = fmaxf(size, is_finite(value) ? fabsf(value) : INFINITY);
  return size;
}

__device__ __forceinline__ float scale_for(float size) {
  return is_finite(size) ? fmaxf(size / greatest_e4m3, 0x1p-100F) : NAN;
}

__device__ __forceinline__ void store_codes(const RoundRowsArgs& args, int row, int column,
                                            const Pack& pack, float factor) {
  std::uint64_t codes = 0;
#pragma unroll
  for (int i = 0; i < pack_size; i += 2) {
    codes |= std::uint64_t{round_to_e4m3(pack.at[i] * factor, pack.at[i + 1] * factor)} << 8 * i;
  }
  *reinterpret_cast<std::uint64_t*>(args.codes + std::int64_t{row} * args.inputs + column) = codes;
}

/// A block for each row.
template <class T>
__global__ void __launch_bounds__(threads) round_rows(RoundRowsArgs args) {
  const int row = static_cast<int>(blockIdx.x);
  const int first = thread_index() * pack_size;
  float size = 0;
  for (int column = first; column < args.inputs; column += threads * pack_size) {
    size = greatest_size(load_input<T>(args, row, column), size);
  }
  const float scale = scale_for(reduce_block<threads>(size, Greatest()));
  if (thread_index() == 0) args.scales[row] = scale;
  for (int column = first; column < args.inputs; column += threads * pack_size) {
    store_codes(args, row, column, load_input<T>(args, row, column), 1 / scale);
  }
}

/// A block for each span of each 16 rows, and a thread for each pack.
template <class T>
__global__ void __launch_bounds__(threads) round_spans(RoundRowsArgs args) {
  const int row = (static_cast<int>(blockIdx.x) * threads + thread_index()) / span_lanes;
  const int span = static_cast<int>(blockIdx.y);
  const int column = span * fp8_span + thread_index() % span_lanes * pack_size;
  const Pack pack = load_input<T>(args, row, column);
  const float scale = scale_for(reduce_lanes<span_lanes>(greatest_size(pack, 0), Greatest()));
  if (thread_index() % span_lanes == 0) args.scales[span * args.padded_rows + row] = scale;
  store_codes(args, row, column, pack, 1 / scale);
}

/// A thread for each scale.
__global__ void list_scales(ListScalesArgs args) {
  const FastWeights& weights = args.weights;
  const std::int64_t output = static_cast<int>(blockIdx.x) * threads + thread_index();
  const int span = static_cast<int>(blockIdx.y);
  if (output >= weights.outputs) return;
  const std::uint8_t* row = weights.rows + output * weights.layout.bytes;
  args.scales[std::int64_t{span} * weights.outputs + output] =
      reinterpret_cast<const float*>(row + weights.layout.scales)[span];
}

}  // namespace

void enqueue(const RoundRowsArgs& args, cudaStream_t stream) {
  with_element(args.dtype, [&]<class T>(T) {
    if (!args.has_spans)
      return launch(round_rows<T>, {dim3(args.padded_rows), threads}, args, stream);
    const dim3 blocks(args.padded_rows * span_lanes / threads, args.inputs / fp8_span);
    launch(round_spans<T>, {blocks, threads}, args, stream);
  });
}

void enqueue(const ListScalesArgs& args, cudaStream_t stream) {
  const dim3 blocks(divide_up(args.weights.outputs, threads), args.spans);
  launch(list_scales, {blocks, threads}, args, stream);
}

}  // namespace troupe::cuda
