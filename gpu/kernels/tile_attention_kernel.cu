// The simple kernel of attention, for any task and any shape of layer.
//
// A thread block holds a task's queries, and walks its keys in passes. Each pass multiplies the
// queries by the keys, turns the scores into weights, and adds the weighted values, with a barrier
// after each. A warp has 16 of the queries. If there are fewer than 128, several warps have the
// same 16, and divide the keys and then the columns. Scores are in powers of two.

#include <algorithm>

#include "gpu/kernels/dynamic_shared.cuh"
#include "gpu/kernels/ptx.cuh"
#include "gpu/kernels/task_tools.cuh"

namespace troupe::cuda {
namespace {

constexpr int warps = 8;
constexpr int threads = warps * warp_lanes;
constexpr int side = 16;  // Of a tile.
constexpr int max_queries = warps * side;
constexpr int warp_tiles = 9;  // Of sums in registers. Two warps then hold a latent of 576.

/// A tile of float32: two of `multiply_add_tile`'s, side by side.
struct Tile {
  float at[8];
};

/// A thread block's sizes, and where its arrays start in shared memory. Their rows are padded,
/// which puts neighbours in different banks.
struct Layout {
  __host__ __device__ Layout(int head_size, int num_queries, int num_keys)
      : columns((head_size + side - 1) / side * side) {
    while (queries < num_queries) queries *= 2;
    // With these bounds all the arrays fit in the 99 KiB of compute capability 8.6.
    while (keys < num_keys && keys < 128 && keys * columns <= 4096 && keys * queries <= 2048) {
      keys *= 2;
    }
  }

  __host__ __device__ int stride() const { return columns + pack_size; }
  __host__ __device__ int score_stride() const { return keys + 4; }
  __host__ __device__ int weight_stride() const { return keys + pack_size; }

  // These three have a float for each query.
  static constexpr int fades_at = 0;
  static constexpr int inverse_totals_at = fades_at + max_queries * 4;
  static constexpr int log_totals_at = inverse_totals_at + max_queries * 4;
  /// At the end, the results take the place of these and of all that follows.
  static constexpr int queries_at = log_totals_at + max_queries * 4;
  __host__ __device__ int keys_at() const { return queries_at + queries * stride() * 2; }
  __host__ __device__ int values_at() const { return keys_at() + keys * stride() * 2; }
  __host__ __device__ int scores_at() const { return values_at() + keys * stride() * 2; }
  __host__ __device__ int weights_at() const { return scores_at() + queries * score_stride() * 4; }
  int bytes() const {
    return std::max(weights_at() + queries * weight_stride() * 2,
                    queries_at + queries * stride() * 4);
  }

  // A warp's part.
  __device__ int parts() const { return max_queries / queries; }
  __device__ int own_part() const { return thread_index() / warp_lanes % parts(); }
  __device__ int first_query() const { return thread_index() / warp_lanes / parts() * side; }

  int columns;
  int queries = side;
  int keys = side;  ///< Of a pass.
};

struct KernelArgs {
  AttendArgs attend;
  int num_queries;  ///< The most in a thread block.
};

/// A thread's view of the query whose scores it shares with its neighbours.
struct Softmax {
  float greatest = no_score;
  float total = 0;  ///< Of this thread's keys alone.
};

template <class Element>
__device__ __forceinline__ Element* shared_at(int offset) {
  return reinterpret_cast<Element*>(dynamic_shared() + offset);
}

/// Queries and columns that only pad become zeros.
template <class T>
__device__ __forceinline__ void load_queries(const AttendArgs& args, const TaskShare& share,
                                             const Layout& layout) {
  const int lanes = threads / layout.queries;
  const int query = thread_index() / lanes;
  const bool exists = query < share.num_queries();
  const T* from = static_cast<const T*>(args.qkv);
  if (exists) from += qkv_offset(args.layer, share.row_of(args, query), share.head_of(query));
  T* to = shared_at<T>(Layout::queries_at) + query * layout.stride();
  for (int at = thread_index() % lanes * pack_size; at < layout.columns; at += lanes * pack_size) {
    store_bits(exists && at < args.layer.shape.head_size ? load_bits(from + at) : uint4{}, to + at);
  }
}

/// Starts to load the keys or the values of a pass. Those past the task's end become zeros: the
/// cache may hold anything there, and 0 * NaN is NaN.
template <class T, bool AreValues>
__device__ __forceinline__ void start_loading(const AttendArgs& args, const TaskShare& share,
                                              const Layout& layout, int first) {
  const PagedLayer& layer = args.layer;
  const int lanes = threads / layout.keys;
  const int key = min(first + thread_index() / lanes, share.task.num_keys - 1);
  const int size = key == first + thread_index() / lanes ? layer.shape.head_size : 0;
  const BlockId block = args.blocks[share.task.first_block + key / layer.block_size];
  const CachedHead head = cached_head(layer, block, share.kv_head, key % layer.block_size);
  const std::byte* from = AreValues ? head.value : head.key;
  T* to = shared_at<T>(AreValues ? layout.values_at() : layout.keys_at()) +
          thread_index() / lanes * layout.stride();
  const int first_column = thread_index() % lanes * pack_size;
  if (layer.is_fp8) {
    const float scale = __uint_as_float(*head.scales << (AreValues ? 0 : 16) & fp8::scale_mask);
#pragma unroll 2
    for (int at = first_column; at < layout.columns; at += lanes * pack_size) {
      const Fp8Codes codes = at < size ? *reinterpret_cast<const Fp8Codes*>(from + at) : 0;
      store_bits(decode_fp8<T>(codes, scale), to + at);
    }
  } else if (AreValues && layer.shape.kind == KvKind::latent) {
    const T* latent = to - layout.keys * layout.stride();  // This thread loaded it as a key.
    for (int at = first_column; at < layout.columns; at += lanes * pack_size) {
      store_pack(storable_value(load_pack(latent + at)), to + at);
    }
  } else {
#pragma unroll 1
    for (int at = first_column; at < layout.columns; at += lanes * pack_size) {
      start_copy(to + at, from + (at < size ? at * 2 : 0), at < size);
    }
  }
}

/// What this lane gives `load_tiles`, for the tile at the start of an array.
template <class T>
__device__ __forceinline__ const T* lane_in(int offset, int stride) {
  const int lane = thread_index() % warp_lanes;
  return shared_at<T>(offset) + lane % side * stride + lane / side * pack_size;
}

/// Of a warp's queries, the one in `Tile::at[i]`.
__device__ __forceinline__ int query_in_tile(int i) {
  return thread_index() % warp_lanes / 4 + i / 2 % 2 * 8;
}

__device__ __forceinline__ int column_in_tile(int i) {
  return thread_index() % 4 * 2 + i / 4 * 8 + i % 2;
}

/// `to` is the tile's first element.
__device__ __forceinline__ void store_tile(const Tile& tile, float* to, int stride) {
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    *reinterpret_cast<float2*>(to + query_in_tile(i) * stride + column_in_tile(i)) = {
        tile.at[i], tile.at[i + 1]};
  }
}

/// Gives a score of minus infinity where a query does not see a key. Most tiles have none.
__device__ __forceinline__ void hide_unseen(const TaskShare& share, const Layout& layout,
                                            int first_key, Tile& scores) {
  const AttentionTask& task = share.task;
  if (first_key >= task.first_seen + task.num_rows - 1 &&
      first_key + side <= min(task.num_keys, task.last_seen + 1)) {
    return;
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int row = (layout.first_query() + query_in_tile(i)) / share.num_heads;
    const int key = first_key + column_in_tile(i);
    if (key >= task.num_keys || !is_in_sight(task, row, key)) scores.at[i] = -INFINITY;
  }
}

/// Leaves the scores of a pass.
template <class T>
__device__ __forceinline__ void multiply_keys(const AttendArgs& args, const TaskShare& share,
                                              const Layout& layout, int first) {
  const int stride = layout.stride();
  const T* queries = lane_in<T>(Layout::queries_at, stride) + layout.first_query() * stride;
  for (int key = layout.own_part() * side; key < layout.keys; key += layout.parts() * side) {
    const T* keys = lane_in<T>(layout.keys_at(), stride) + key * stride;
    Tile scores{};
#pragma unroll 2
    for (int column = 0; column < layout.columns; column += side) {
      const uint4 left = load_tiles<false>(queries + column);
      const uint4 right = load_tiles<false>(keys + column);
      multiply_add_tile<T>(scores.at, left, right.x, right.z);
      multiply_add_tile<T>(scores.at + 4, left, right.y, right.w);
    }
#pragma unroll
    for (float& score : scores.at) score *= args.scale * log2_e;
    hide_unseen(share, layout, first + key, scores);
    float* to = shared_at<float>(layout.scores_at()) + layout.first_query() * layout.score_stride();
    store_tile(scores, to + key, layout.score_stride());
  }
}

/// Combines the threads that share a query.
template <class Combine>
__device__ __forceinline__ float reduce_query(const Layout& layout, float value, Combine combine) {
  for (int distance = threads / layout.queries / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

/// Turns the scores into weights. A query's fade is the factor by which its earlier sums must
/// shrink.
template <class T>
__device__ __forceinline__ void weigh(const Layout& layout, Softmax& softmax) {
  const int lanes = threads / layout.queries;
  const int query = thread_index() / lanes;
  const int first = thread_index() % lanes * 4;
  const float* scores = shared_at<float>(layout.scores_at()) + query * layout.score_stride();
  float greatest = softmax.greatest;
#pragma unroll 1
  for (int key = first; key < layout.keys; key += lanes * 4) {
    const float4 four = *reinterpret_cast<const float4*>(scores + key);
    greatest = fmaxf(greatest, fmaxf(fmaxf(four.x, four.y), fmaxf(four.z, four.w)));
  }
  greatest = reduce_query(layout, greatest, Greatest());
  const float fade = exp2f(softmax.greatest - greatest);
  if (first == 0) shared_at<float>(Layout::fades_at)[query] = fade;
  softmax = {greatest, softmax.total * fade};
  T* weights = shared_at<T>(layout.weights_at()) + query * layout.weight_stride();
#pragma unroll 1
  for (int key = first; key < layout.keys; key += lanes * 4) {
    float4 four = *reinterpret_cast<const float4*>(scores + key);
    four = {quick_exp2(four.x - greatest), quick_exp2(four.y - greatest),
            quick_exp2(four.z - greatest), quick_exp2(four.w - greatest)};
    softmax.total += (four.x + four.y) + (four.z + four.w);
    store_four(four, weights + key);
  }
}

/// Of a warp's tile of sums.
__device__ __forceinline__ int first_column_of(const Layout& layout, int tile) {
  return (layout.own_part() + tile * layout.parts()) * side;
}

__device__ __forceinline__ void scale_queries(const Layout& layout, int factors_at, Tile* sums) {
  const float* factors = shared_at<float>(factors_at) + layout.first_query();
  const float both[] = {factors[query_in_tile(0)], factors[query_in_tile(2)]};
#pragma unroll
  for (int tile = 0; tile < warp_tiles; ++tile) {
#pragma unroll
    for (int i = 0; i < 8; ++i) sums[tile].at[i] *= both[i / 2 % 2];
  }
}

template <class T>
__device__ __forceinline__ void add_values(const Layout& layout, Tile* sums) {
  scale_queries(layout, Layout::fades_at, sums);
  const T* weights = lane_in<T>(layout.weights_at(), layout.weight_stride()) +
                     layout.first_query() * layout.weight_stride();
#pragma unroll 1
  for (int key = 0; key < layout.keys; key += side) {
    const uint4 left = load_tiles<false>(weights + key);
    const T* values = lane_in<T>(layout.values_at(), layout.stride()) + key * layout.stride();
#pragma unroll
    for (int tile = 0; tile < warp_tiles; ++tile) {
      if (first_column_of(layout, tile) >= layout.columns) break;
      const uint4 right = load_tiles<true>(values + first_column_of(layout, tile));
      multiply_add_tile<T>(sums[tile].at, left, right.x, right.y);
      multiply_add_tile<T>(sums[tile].at + 4, left, right.z, right.w);
    }
  }
}

template <class T>
__device__ __forceinline__ void finish(const AttendArgs& args, const TaskShare& share,
                                       const Layout& layout, const Softmax& softmax, Tile* sums) {
  const float total = reduce_query(layout, softmax.total, Sum());
  const int lanes = threads / layout.queries;
  auto* log_totals = shared_at<float>(Layout::log_totals_at);
  if (thread_index() % lanes == 0) {
    shared_at<float>(Layout::inverse_totals_at)[thread_index() / lanes] = 1 / total;
    log_totals[thread_index() / lanes] = softmax.greatest + log2f(total);
  }
  __syncthreads();
  scale_queries(layout, Layout::inverse_totals_at, sums);
  auto* results = shared_at<float>(Layout::queries_at);
#pragma unroll
  for (int tile = 0; tile < warp_tiles; ++tile) {
    const int column = first_column_of(layout, tile);
    if (column >= layout.columns) break;
    store_tile(sums[tile], results + layout.first_query() * layout.stride() + column,
               layout.stride());
  }
  __syncthreads();
  write_results<T, threads>(args, share, results, layout.stride(), log_totals);
}

template <class T>
__global__ void __launch_bounds__(threads, 2) attend_task(KernelArgs kernel_args) {
  const AttendArgs& args = kernel_args.attend;
  const TaskShare share = own_share(args, kernel_args.num_queries);
  const int num_keys = share.task.num_keys;
  if (share.task.num_rows == 0) return;
  const Layout layout(args.layer.shape.head_size, share.num_queries(), num_keys);
  start_loading<T, false>(args, share, layout, 0);
  load_queries<T>(args, share, layout);
  finish_copies();
  Softmax softmax;
  Tile sums[warp_tiles]{};
  for (int first = 0; first < num_keys; first += layout.keys) {
    __syncthreads();
    start_loading<T, true>(args, share, layout, first);
    multiply_keys<T>(args, share, layout, first);
    __syncthreads();
    weigh<T>(layout, softmax);
    finish_copies();
    if (first + layout.keys < num_keys) {
      start_loading<T, false>(args, share, layout, first + layout.keys);
    }
    __syncthreads();
    add_values<T>(layout, sums);
    finish_copies();
  }
  finish<T>(args, share, layout, softmax, sums);
}

/// As many as the warps have registers for.
int queries_for(int head_size) {
  int queries = max_queries;
  while (max_queries / queries * warp_tiles * side < head_size) queries /= 2;
  return queries;
}

int shared_bytes_for(int head_size) {
  int bytes = 0;
  for (int queries = side; queries <= queries_for(head_size); queries *= 2) {
    bytes = std::max(bytes, Layout(head_size, queries, INT32_MAX).bytes());
  }
  return bytes;
}

}  // namespace

TaskCapacity prepare_tile_attention(const PagedLayer& layer) {
  TaskCapacity capacity{.num_queries = queries_for(layer.shape.head_size)};
  with_element(layer.dtype, [&]<class T>(T) {
    capacity.blocks_per_multiprocessor =
        prepare_kernel(attend_task<T>, threads, shared_bytes_for(layer.shape.head_size));
  });
  return capacity;
}

void enqueue(const TileAttentionArgs& args, cudaStream_t stream) {
  const AttentionShape& shape = args.attend.layer.shape;
  const KernelArgs kernel_args{args.attend, queries_for(shape.head_size)};
  const dim3 blocks(args.attend.num_tasks * blocks_per_task(shape, kernel_args.num_queries));
  with_element(args.attend.layer.dtype, [&]<class T>(T) {
    launch(attend_task<T>, {blocks, threads, shared_bytes_for(shape.head_size)}, kernel_args,
           stream);
  });
}

}  // namespace troupe::cuda
