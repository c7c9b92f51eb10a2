// Attention for segments of several rows, on tensor cores.
//
// A block takes one head of up to 64 rows, 16 to a warp, and walks the cache in tiles of keys. The
// weighted values stay in fragments, whose layout is unspecified, so scaling a row means a trip
// through shared memory. To make that rare, a row's weights are relative to a reference score that
// is raised only when a score passes it by `headroom`. Scores are in powers of two.

#include <mma.h>

#include "gpu/kernels/dynamic_shared.cuh"
#include "gpu/kernels/paged_tools.cuh"

namespace troupe::cuda {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int side = 16;  // Of a fragment.
constexpr int warps = prefill_tile_rows / side;
constexpr int threads = warps * warp_lanes;
constexpr int tile_keys = 2 * side;  // Two lanes share a row, with `side` keys each.
constexpr float headroom = 8;        // Weights stay below 2^8, well within f16.

// Rows in shared memory have 16 bytes of padding, which puts neighbours in different banks.
constexpr int score_stride = tile_keys + 4;
constexpr int weight_stride = tile_keys + pack_size;

using Sums = wmma::fragment<wmma::accumulator, side, side, side, float>;
template <class T>
using Left = wmma::fragment<wmma::matrix_a, side, side, side, T, wmma::row_major>;
template <class T, class Order>
using Right = wmma::fragment<wmma::matrix_b, side, side, side, T, Order>;

/// Every run of 16 rows is a multiple of 32 bytes, which is the alignment that fragments need.
template <class T, int HeadSize>
struct Tiles {
  static constexpr int stride = HeadSize + pack_size;
  T queries[prefill_tile_rows * stride];
  T keys[tile_keys * stride];
  T values[tile_keys * stride];
  T weights[warps][side * weight_stride];
  float scores[warps][side * score_stride];
};

/// A lane's view of the row that it shares with the lane 16 away.
struct RowSoftmax {
  float reference = no_score;
  float total = 0;  ///< Of this lane's keys alone.
};

__device__ __forceinline__ int own_warp() {
  return thread_index() / warp_lanes;
}

__device__ __forceinline__ int row_in_warp() {
  return thread_index() % side;
}

__device__ __forceinline__ int half_of_row() {
  return thread_index() % warp_lanes / side;
}

/// Rows past the segment's end become zeros.
template <class T, int HeadSize>
__device__ __forceinline__ void load_queries(const AttendArgs& args, const Segment& segment,
                                             int head, Tiles<T, HeadSize>& tiles) {
  constexpr int packs = HeadSize / pack_size;
  for (int at = thread_index(); at < prefill_tile_rows * packs; at += threads) {
    const int row = at / packs;
    const int column = at % packs * pack_size;
    uint4 bits{};
    if (row < segment.num_rows) {
      const std::int64_t start = qkv_offset(args.layer, segment.first_row + row, head);
      bits = load_bits(static_cast<const T*>(args.qkv) + start + column);
    }
    store_bits(bits, tiles.queries + row * Tiles<T, HeadSize>::stride + column);
  }
}

/// Positions from `end` on become zeros: the cache may hold anything there, and 0 * NaN is NaN.
template <bool IsFp8, class T, int HeadSize>
__device__ __forceinline__ void load_keys(const PagedHead<T>& paged, int first, int end,
                                          Tiles<T, HeadSize>& tiles) {
  constexpr int packs = HeadSize / pack_size;
#pragma unroll(IsFp8 ? 1 : 4)
  for (int at = thread_index(); at < tile_keys * packs; at += threads) {
    const int row = at / packs;
    const int column = at % packs * pack_size;
    KeyAndValue bits{};
    if (first + row < end) bits = paged.template load<IsFp8>(first + row, column);
    store_bits(bits.key, tiles.keys + row * Tiles<T, HeadSize>::stride + column);
    store_bits(bits.value, tiles.values + row * Tiles<T, HeadSize>::stride + column);
  }
}

template <class T, int HeadSize>
__device__ __forceinline__ void multiply_keys(Tiles<T, HeadSize>& tiles) {
  constexpr int stride = Tiles<T, HeadSize>::stride;
  Sums scores[2];
  wmma::fill_fragment(scores[0], 0.0F);
  wmma::fill_fragment(scores[1], 0.0F);
#pragma unroll 4
  for (int column = 0; column < HeadSize; column += side) {
    Left<T> queries;
    wmma::load_matrix_sync(queries, tiles.queries + own_warp() * side * stride + column, stride);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Right<T, wmma::col_major> keys;
      wmma::load_matrix_sync(keys, tiles.keys + half * side * stride + column, stride);
      wmma::mma_sync(scores[half], queries, keys, scores[half]);
    }
  }
  float* to = tiles.scores[own_warp()];
  wmma::store_matrix_sync(to, scores[0], score_stride, wmma::mem_row_major);
  wmma::store_matrix_sync(to + side, scores[1], score_stride, wmma::mem_row_major);
  __syncwarp();
}

/// Turns this lane's scores into weights. It sees the tile's keys from `first` to `last`, which may
/// lie outside the tile. Returns the factor by which the row's earlier sums must shrink.
template <class T, int HeadSize>
__device__ __forceinline__ float weigh(Tiles<T, HeadSize>& tiles, float scale, int first, int last,
                                       RowSoftmax& softmax) {
  constexpr int packs = side / pack_size;
  const int first_column = half_of_row() * side;
  Pack scores[packs];
  float greatest = no_score;
#pragma unroll
  for (int p = 0; p < packs; ++p) {
    const int column = first_column + p * pack_size;
    scores[p] = load_pack(tiles.scores[own_warp()] + row_in_warp() * score_stride + column);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const bool seen = column + i >= first && column + i <= last;
      scores[p].at[i] = seen ? scores[p].at[i] * scale : -INFINITY;
      greatest = fmaxf(greatest, scores[p].at[i]);
    }
  }
  greatest = fmaxf(greatest, __shfl_xor_sync(all_lanes, greatest, side));
  float fade = 1;
  if (greatest > softmax.reference + headroom) {
    // A row that has seen nothing has only zeros to shrink.
    if (softmax.reference != no_score) fade = exp2f(softmax.reference - greatest);
    softmax.reference = greatest;
    softmax.total *= fade;
  }
  T* weights = tiles.weights[own_warp()] + row_in_warp() * weight_stride + first_column;
#pragma unroll
  for (int p = 0; p < packs; ++p) {
#pragma unroll
    for (float& score : scores[p].at) {
      score = exp2f(score - softmax.reference);
      softmax.total += score;
    }
    store_pack(scores[p], weights + p * pack_size);
  }
  __syncwarp();
  return fade;
}

/// Lays a fragment out in the warp's scores, and returns this lane's pack of its row.
__device__ __forceinline__ float* lay_out(const Sums& sums, float* scores) {
  wmma::store_matrix_sync(scores, sums, score_stride, wmma::mem_row_major);
  __syncwarp();
  return scores + row_in_warp() * score_stride + half_of_row() * pack_size;
}

__device__ __forceinline__ void scale_rows(Sums& sums, float factor, float* scores) {
  float* own = lay_out(sums, scores);
  Pack pack = load_pack(own);
  scale_by(pack, factor);
  store_pack(pack, own);
  __syncwarp();
  wmma::load_matrix_sync(sums, scores, score_stride, wmma::mem_row_major);
  __syncwarp();
}

template <class T, int HeadSize>
__device__ __forceinline__ void add_values(Tiles<T, HeadSize>& tiles, float fade, Sums* sums) {
  constexpr int stride = Tiles<T, HeadSize>::stride;
  if (reduce_lanes(fade < 1 ? 1 : 0, Greatest()) != 0) {
#pragma unroll
    for (int i = 0; i < HeadSize / side; ++i) scale_rows(sums[i], fade, tiles.scores[own_warp()]);
  }
#pragma unroll
  for (int key = 0; key < tile_keys; key += side) {
    Left<T> weights;
    wmma::load_matrix_sync(weights, tiles.weights[own_warp()] + key, weight_stride);
#pragma unroll
    for (int i = 0; i < HeadSize / side; ++i) {
      Right<T, wmma::row_major> values;
      wmma::load_matrix_sync(values, tiles.values + key * stride + i * side, stride);
      wmma::mma_sync(sums[i], weights, values, sums[i]);
    }
  }
}

/// One kernel for both types of cache would leave the widest heads too few registers.
template <class T, int HeadSize, bool IsFp8>
__global__ void __launch_bounds__(threads, 1) attend_tile(AttendArgs args) {
  auto& tiles = *reinterpret_cast<Tiles<T, HeadSize>*>(dynamic_shared());
  const AttentionShape& shape = args.layer.shape;
  const Segment segment = args.segments[blockIdx.x];
  const int head = static_cast<int>(blockIdx.y);
  const PagedHead<T> paged(args.layer, segment.table_offset,
                           head / (shape.num_heads / shape.num_kv_heads));
  const int row = own_warp() * side + row_in_warp();
  const int position = segment.first_position + row;
  const int first_seen = first_visible(position, args.window);
  const int end = segment.first_position + segment.num_rows;
  const int warp_start = segment.first_position + own_warp() * side;

  load_queries(args, segment, head, tiles);
  RowSoftmax softmax;
  Sums sums[HeadSize / side];
#pragma unroll
  for (Sums& sum : sums) wmma::fill_fragment(sum, 0.0F);

  for (int key = first_visible(segment.first_position, args.window); key < end; key += tile_keys) {
    load_keys<IsFp8>(paged, key, end, tiles);
    __syncthreads();
    if (warp_start < end && key < warp_start + side) {
      multiply_keys(tiles);
      const float fade =
          weigh(tiles, args.scale * log2_e, first_seen - key, position - key, softmax);
      add_values(tiles, fade, sums);
    }
    __syncthreads();
  }

  const float total = with_sink(args, head, softmax.reference,
                                softmax.total + __shfl_xor_sync(all_lanes, softmax.total, side));
#pragma unroll
  for (int i = 0; i < HeadSize / side; ++i) {
    Pack pack = load_pack(lay_out(sums[i], tiles.scores[own_warp()]));
    __syncwarp();
    if (row >= segment.num_rows) continue;
    scale_by(pack, 1 / total);
    T* out = static_cast<T*>(args.out) + out_offset(shape, segment.first_row + row, head);
    store_pack(pack, out + i * side + half_of_row() * pack_size);
  }
}

template <class T, int HeadSize>
auto tile_kernel(bool is_fp8) {
  return is_fp8 ? attend_tile<T, HeadSize, true> : attend_tile<T, HeadSize, false>;
}

}  // namespace

void prepare_prefill(DType dtype, bool is_fp8, int head_size) {
  with_head(dtype, head_size, [=]<class T, class Size>(T, Size) {
    constexpr int bytes = sizeof(Tiles<T, Size::value>);
    static_assert(bytes <= 99 << 10, "compute capability 8.6 has no more for a block");
    check(cudaFuncSetAttribute(tile_kernel<T, Size::value>(is_fp8),
                               cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
          "asking for shared memory");
  });
}

void enqueue(const PrefillArgs& args, cudaStream_t stream) {
  const PagedLayer& layer = args.attend.layer;
  const dim3 blocks(args.attend.num_segments, layer.shape.num_heads);
  with_head(layer.dtype, layer.shape.head_size, [&]<class T, class Size>(T, Size) {
    constexpr int bytes = sizeof(Tiles<T, Size::value>);
    launch(tile_kernel<T, Size::value>(layer.is_fp8), {blocks, threads, bytes}, args.attend,
           stream);
  });
}

}  // namespace troupe::cuda
