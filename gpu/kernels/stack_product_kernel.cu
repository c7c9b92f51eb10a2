// Products with the matrices of a stack, on tensor cores. cuBLASLt cannot do an expert's, since
// only the GPU knows which rows it has.
//
// A block takes up to 32 rows and 64 outputs of one matrix, 16 outputs to a warp, and walks the
// inputs in tiles. Rows that it lacks hold anything, since no row's product depends on another.

#include <mma.h>

#include "gpu/kernels/coded_tools.cuh"
#include "gpu/kernels/dynamic_shared.cuh"
#include "gpu/kernels/kernel_tools.cuh"
#include "gpu/kernels/stack_kernels.hpp"

namespace troupe::cuda {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int side = 16;  // Of a fragment.
constexpr int warps = 4;
constexpr int threads = warps * warp_lanes;
constexpr int tile_outputs = warps * side;
constexpr int tile_inputs = threads;
constexpr int row_fragments = stack_tile_rows / side;

// Rows in shared memory have 16 bytes of padding, which puts neighbours in different banks.
constexpr int input_stride = tile_inputs + pack_size;
constexpr int sum_stride = tile_outputs + 4;

using Sums = wmma::fragment<wmma::accumulator, side, side, side, float>;

/// Every run of 16 rows is a multiple of 32 bytes, which is the alignment that fragments need.
template <class T>
struct Tiles {
  T rows[stack_tile_rows * input_stride];
  T weights[tile_outputs * input_stride];
  float sums[stack_tile_rows * sum_stride];
};

/// Where a row starts in the product's `in` and `out`.
struct RowPlace {
  std::int64_t in;
  std::int64_t out;
};

__device__ __forceinline__ int first_output() {
  return static_cast<int>(blockIdx.y) * tile_outputs;
}

/// What lies outside the matrix becomes zeros.
template <class T>
__device__ __forceinline__ void load_weights(const StackProduct& product, int matrix,
                                             int first_input, Tiles<T>& tiles) {
  constexpr int packs = tile_inputs / pack_size;
  const T* weights = static_cast<const T*>(product.weights) + matrix * product.matrix_stride;
#pragma unroll
  for (int round = 0; round < tile_outputs * packs / threads; ++round) {
    const int row = (round * threads + thread_index()) / packs;
    const int column = thread_index() % packs * pack_size;
    const std::int64_t output = first_output() + row;
    uint4 bits{};
    if (output < product.outputs && first_input + column < product.inputs) {
      bits = load_bits(weights + output * product.weight_stride + first_input + column);
    }
    store_bits(bits, tiles.weights + row * input_stride + column);
  }
}

/// As `load_weights`, for a quantized stack.
template <class T>
__device__ __forceinline__ void decode_weights(const StackProduct& product, int matrix,
                                               int first_input, Tiles<T>& tiles) {
  constexpr int packs = tile_inputs / pack_size;
  const int column = thread_index() % packs * pack_size;
#pragma unroll 1
  for (int row = thread_index() / packs; row < tile_outputs; row += threads / packs) {
    const PackedRow packed = find_row(product.coded, matrix, first_output() + row);
    store_pack(decode_pack<T>(packed, first_input + column, product.inputs),
               tiles.weights + row * input_stride + column);
  }
}

template <class T>
__device__ __forceinline__ void add_products(const Tiles<T>& tiles, int rows, int inputs,
                                             Sums* sums) {
  const T* own_weights = tiles.weights + thread_index() / warp_lanes * side * input_stride;
  for (int column = 0; column < inputs; column += side) {
    wmma::fragment<wmma::matrix_b, side, side, side, T, wmma::col_major> weights;
    wmma::load_matrix_sync(weights, own_weights + column, input_stride);
#pragma unroll
    for (int i = 0; i < row_fragments; ++i) {
      if (i * side >= rows) continue;
      wmma::fragment<wmma::matrix_a, side, side, side, T, wmma::row_major> left;
      wmma::load_matrix_sync(left, tiles.rows + i * side * input_stride + column, input_stride);
      wmma::mma_sync(sums[i], left, weights, sums[i]);
    }
  }
}

/// The whole block must call it. `place_of` takes a row from 0 to `rows` - 1.
template <class T, class PlaceOf>
__device__ __forceinline__ void multiply_tile(const StackProduct& product, int matrix, int rows,
                                              PlaceOf place_of) {
  auto& tiles = *reinterpret_cast<Tiles<T>*>(dynamic_shared());
  Sums sums[row_fragments];
#pragma unroll
  for (Sums& sum : sums) wmma::fill_fragment(sum, 0.0F);
  for (int first = 0; first < product.inputs; first += tile_inputs) {
    if (product.weights != nullptr) {
      load_weights(product, matrix, first, tiles);
    } else {
      decode_weights(product, matrix, first, tiles);
    }
    const int input = first + thread_index();
    for (int row = 0; row < rows; ++row) {
      const T* from = static_cast<const T*>(product.in) + place_of(row).in;
      tiles.rows[row * input_stride + thread_index()] =
          input < product.inputs ? from[input] : from_float<T>(0.0F);
    }
    __syncthreads();
    add_products(tiles, rows, min(product.inputs - first, tile_inputs), sums);
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < row_fragments; ++i) {
    float* to = tiles.sums + i * side * sum_stride + thread_index() / warp_lanes * side;
    wmma::store_matrix_sync(to, sums[i], sum_stride, wmma::mem_row_major);
  }
  __syncthreads();

  const int column = thread_index() % tile_outputs;
  const int output = first_output() + column;
  if (output >= product.outputs) return;
  const float bias =
      product.bias != nullptr ? product.bias[std::int64_t{matrix} * product.outputs + output] : 0;
  for (int row = thread_index() / tile_outputs; row < rows; row += threads / tile_outputs) {
    static_cast<T*>(product.out)[place_of(row).out + output] =
        from_float<T>(tiles.sums[row * sum_stride + column] + bias);
  }
}

template <class T>
__global__ void __launch_bounds__(threads, 1) multiply_by_expert(ExpertProductArgs args) {
  const PickTile tile = args.sorted.tiles[blockIdx.x];
  if (tile.count == 0) return;
  multiply_tile<T>(args.product, tile.expert, tile.count, [&](int row) {
    const int pick = args.sorted.order[tile.first + row];
    return RowPlace{std::int64_t{pick / args.picks_per_row} * args.product.in_stride,
                    std::int64_t{pick} * args.product.out_stride};
  });
}

template <class T>
__global__ void __launch_bounds__(threads, 1) multiply_by_head(HeadProductArgs args) {
  const StackProduct& product = args.product;
  const int first_row = static_cast<int>(blockIdx.x) * stack_tile_rows;
  const int head = static_cast<int>(blockIdx.z);
  multiply_tile<T>(product, head, min(args.rows - first_row, stack_tile_rows), [&](int in_tile) {
    const std::int64_t row = first_row + in_tile;
    return RowPlace{row * product.in_stride + head * product.inputs,
                    row * product.out_stride + head * product.outputs};
  });
}

}  // namespace

void enqueue(const ExpertProductArgs& args, cudaStream_t stream) {
  const dim3 blocks(args.sorted.max_tiles, divide_up(args.product.outputs, tile_outputs));
  with_element(args.product.dtype, [&]<class T>(T) {
    launch(multiply_by_expert<T>, {blocks, threads, sizeof(Tiles<T>)}, args, stream);
  });
}

void enqueue(const HeadProductArgs& args, cudaStream_t stream) {
  const dim3 blocks(divide_up(args.rows, stack_tile_rows),
                    divide_up(args.product.outputs, tile_outputs), args.num_heads);
  with_element(args.product.dtype, [&]<class T>(T) {
    launch(multiply_by_head<T>, {blocks, threads, sizeof(Tiles<T>)}, args, stream);
  });
}

}  // namespace troupe::cuda
