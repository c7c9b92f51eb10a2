// Attention for segments of one row, which is bound by the speed of reading the cache.
//
// A block takes one row, a few query heads of one KV head, and one split of the positions. A team
// of lanes holds a head, a pack to a lane, and keeps an online softmax over its own positions. The
// block merges its teams, and a second kernel merges the splits. Scores are in powers of two.

#include <algorithm>

#include "gpu/kernels/paged_tools.cuh"

namespace troupe::cuda {
namespace {

constexpr int threads = 128;
constexpr int max_heads = 4;  // Of one block. More would leave registers for too few blocks.
constexpr int keys_in_flight = 4;
constexpr int max_splits = 32;
constexpr int blocks_per_multiprocessor = 3;  // As many as its registers hold.

struct SplitArgs {
  AttendArgs attend;
  int num_splits;
  float* partials;  ///< [segments, heads, splits, head size + partial_extras]
};

template <int HeadSize>
struct Teams {
  static constexpr int lanes = HeadSize == 96 ? 16 : HeadSize / pack_size;  // A power of two.
  static constexpr int count = threads / lanes;
  static constexpr int keys_per_round = count * keys_in_flight;
};

struct Softmax {
  float greatest = no_score;
  float total = 0;
  Pack sums{};
};

/// What a block works on.
struct Share {
  int row;
  int table_offset;
  int kv_head;
  int first_head;
  int num_heads;
  int first_key;
  int end_key;
};

template <int Heads, int KeysPerRound>
__device__ __forceinline__ Share own_share(const SplitArgs& args) {
  const AttentionShape& shape = args.attend.layer.shape;
  const Segment segment = args.attend.segments[blockIdx.x];
  const int group = shape.num_heads / shape.num_kv_heads;
  const int blocks_per_group = (group + Heads - 1) / Heads;
  const int kv_head = static_cast<int>(blockIdx.y) / blocks_per_group;
  const int in_group = static_cast<int>(blockIdx.y) % blocks_per_group * Heads;

  const int first = first_visible(segment.first_position, args.attend.window);
  const int end = segment.first_position + 1;
  const int rounds = (end - first - 1) / (KeysPerRound * args.num_splits) + 1;
  const int first_key = first + static_cast<int>(blockIdx.z) * rounds * KeysPerRound;
  return {.row = segment.first_row,
          .table_offset = segment.table_offset,
          .kv_head = kv_head,
          .first_head = kv_head * group + in_group,
          .num_heads = min(Heads, group - in_group),
          .first_key = first_key,
          .end_key = min(end, first_key + rounds * KeysPerRound)};
}

/// A lane's packs of `count` positions, or of as many as are in flight.
template <bool IsFp8, class T>
__device__ __forceinline__ void load_in_flight(const PagedHead<T>& paged, int first, int count,
                                               int column, KeyAndValue* positions) {
#pragma unroll
  for (int k = 0; k < keys_in_flight; ++k) {
    if (k < count) positions[k] = paged.template load<IsFp8>(first + k, column);
  }
}

/// Takes in a team's next positions, of which the first `count` exist. The rest hold zeros.
template <class T, int Lanes>
__device__ __forceinline__ void absorb(const Pack& query, const KeyAndValue* positions, int count,
                                       Softmax& softmax) {
  float scores[keys_in_flight];
  float greatest = softmax.greatest;
#pragma unroll
  for (int k = 0; k < keys_in_flight; ++k) {
    const Pack key = unpack<T>(&positions[k].key);
    float product = 0;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) product = fmaf(query.at[i], key.at[i], product);
    product = reduce_lanes<Lanes>(product, Sum());
    scores[k] = k < count ? product : -INFINITY;
    greatest = fmaxf(greatest, scores[k]);
  }
  const float fade = exp2f(softmax.greatest - greatest);
  softmax.greatest = greatest;
  softmax.total *= fade;
  scale_by(softmax.sums, fade);
#pragma unroll
  for (int k = 0; k < keys_in_flight; ++k) {
    const Pack value = unpack<T>(&positions[k].value);
    const float weight = exp2f(scores[k] - greatest);
    softmax.total += weight;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      softmax.sums.at[i] = fmaf(weight, value.at[i], softmax.sums.at[i]);
    }
  }
}

/// The first split's partial result for a head of this block's segment.
__device__ __forceinline__ float* partials_of(const SplitArgs& args, int head) {
  const AttentionShape& shape = args.attend.layer.shape;
  const int index = (static_cast<int>(blockIdx.x) * shape.num_heads + head) * args.num_splits;
  return args.partials + index * (shape.head_size + partial_extras);
}

template <class T, int HeadSize, int Heads>
__device__ __forceinline__ void merge_teams(const SplitArgs& args, const Share& share,
                                            const Softmax* softmax) {
  using Team = Teams<HeadSize>;
  constexpr int stride = HeadSize + partial_extras;
  __shared__ float of_team[Heads][Team::count * stride];
  const int first_column = thread_index() % Team::lanes * pack_size;
#pragma unroll
  for (int h = 0; h < Heads; ++h) {
    float* partial = of_team[h] + thread_index() / Team::lanes * stride;
    if (first_column == 0) {
      partial[HeadSize] = softmax[h].greatest;
      partial[HeadSize + 1] = softmax[h].total;
    }
    if (first_column < HeadSize) {
#pragma unroll
      for (int i = 0; i < pack_size; ++i) partial[first_column + i] = softmax[h].sums.at[i];
    }
  }
  __syncthreads();

  for (int at = thread_index(); at < share.num_heads * HeadSize; at += threads) {
    const int head = share.first_head + at / HeadSize;
    const int column = at % HeadSize;
    const Merged merged = merge(of_team[at / HeadSize], Team::count, HeadSize, column);
    if (args.num_splits == 1) {
      write_output<T>(args.attend, share.row, head, column, merged);
      continue;
    }
    float* partial = partials_of(args, head) + blockIdx.z * stride;
    partial[column] = merged.sum;
    if (column == 0) {
      partial[HeadSize] = merged.greatest;
      partial[HeadSize + 1] = merged.total;
    }
  }
}

template <class T, int HeadSize, int Heads>
__global__ void __launch_bounds__(threads, blocks_per_multiprocessor) attend_split(SplitArgs args) {
  using Team = Teams<HeadSize>;
  const AttendArgs& attend = args.attend;
  const Share share = own_share<Heads, Team::keys_per_round>(args);
  const PagedHead<T> paged(attend.layer, share.table_offset, share.kv_head);
  const int column = thread_index() % Team::lanes * pack_size;
  const bool has_column = column < HeadSize;

  const T* first_query =
      static_cast<const T*>(attend.qkv) + qkv_offset(attend.layer, share.row, share.first_head);
  Pack queries[Heads];
#pragma unroll
  for (int h = 0; h < Heads; ++h) {
    const bool exists = has_column && h < share.num_heads;
    queries[h] = exists ? load_pack(first_query + h * HeadSize + column) : Pack{};
    scale_by(queries[h], attend.scale * log2_e);
  }

  Softmax softmax[Heads];
  for (int round = share.first_key; round < share.end_key; round += Team::keys_per_round) {
    const int first = round + thread_index() / Team::lanes * keys_in_flight;
    const int count = share.end_key - first;
    KeyAndValue positions[keys_in_flight]{};
    if (attend.layer.is_fp8) {
      load_in_flight<true>(paged, first, has_column ? count : 0, column, positions);
    } else {
      load_in_flight<false>(paged, first, has_column ? count : 0, column, positions);
    }
#pragma unroll
    for (int h = 0; h < Heads; ++h) {
      absorb<T, Team::lanes>(queries[h], positions, count, softmax[h]);
    }
  }
  merge_teams<T, HeadSize, Heads>(args, share, softmax);
}

/// A block for each head of each segment, and a thread for each column.
template <class T>
__global__ void merge_splits(SplitArgs args) {
  const int head = static_cast<int>(blockIdx.y);
  const Merged merged = merge(partials_of(args, head), args.num_splits,
                              args.attend.layer.shape.head_size, thread_index());
  write_output<T>(args.attend, args.attend.segments[blockIdx.x].first_row, head, thread_index(),
                  merged);
}

int group_of(const AttentionShape& shape) {
  return shape.num_heads / shape.num_kv_heads;
}

/// Segments, blocks for each row, and splits.
dim3 split_grid(const DecodeArgs& args) {
  const AttentionShape& shape = args.attend.layer.shape;
  const int segments = args.attend.num_segments;
  const int blocks_per_row = shape.num_kv_heads * divide_up(group_of(shape), max_heads);
  const int room = args.num_multiprocessors * blocks_per_multiprocessor;
  const int splits = std::clamp(room / (segments * blocks_per_row), 1, max_splits);
  return dim3(segments, blocks_per_row, splits);
}

}  // namespace

std::int64_t decode_scratch_floats(int head_size, int num_multiprocessors) {
  // Positions are split only while all the blocks fit on the GPU at once.
  return std::int64_t{num_multiprocessors} * blocks_per_multiprocessor * max_heads *
         (head_size + partial_extras);
}

int decode_variant(const DecodeArgs& args) {
  const AttentionShape& shape = args.attend.layer.shape;
  return 4 * shape.head_size + (group_of(shape) == 1 ? 2 : 0) + (split_grid(args).z == 1 ? 1 : 0);
}

void enqueue(const DecodeArgs& args, cudaStream_t stream) {
  const AttentionShape& shape = args.attend.layer.shape;
  const dim3 grid = split_grid(args);
  const SplitArgs split{args.attend, static_cast<int>(grid.z), args.partials};
  with_head(args.attend.layer.dtype, shape.head_size, [&]<class T, class Size>(T, Size) {
    void (*kernel)(SplitArgs) = attend_split<T, Size::value, max_heads>;
    if (group_of(shape) == 1) kernel = attend_split<T, Size::value, 1>;
    launch(kernel, {grid, threads}, split, stream);
    if (split.num_splits == 1) return;
    launch(merge_splits<T>, {dim3(grid.x, shape.num_heads), Size::value}, split, stream);
  });
}

}  // namespace troupe::cuda
