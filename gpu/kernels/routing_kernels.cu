// Chooses each row's experts, sorts the picks by expert, and sums what the experts made of them.

#include "gpu/kernels/activations.cuh"
#include "gpu/kernels/dynamic_shared.cuh"
#include "gpu/kernels/stack_kernels.hpp"

namespace troupe::cuda {
namespace {

constexpr int threads = 128;
constexpr int sort_threads = 256;

/// A row's arrays in shared memory. Each has room for every expert.
struct Ballot {
  static constexpr int num_arrays = 4;

  float* scores;
  float* merits;
  float* group_merits;
  int* is_chosen;
};

/// How many of the values are greater than this one, or equal and earlier.
__device__ __forceinline__ int rank_of(const float* values, int count, int index) {
  const float own = values[index];
  int rank = 0;
  for (int at = 0; at < count; ++at) {
    rank += values[at] > own || (values[at] == own && at < index) ? 1 : 0;
  }
  return rank;
}

/// If any logit is not finite, every score is NaN and every merit is zero.
__device__ __forceinline__ void score_experts(const RouteArgs& args, const Ballot& ballot) {
  const int count = args.rule.num_experts;
  const float* logits = args.logits + std::int64_t{blockIdx.x} * args.stride;
  float greatest = -FLT_MAX;
  for (int at = thread_index(); at < count; at += threads) {
    greatest = fmaxf(greatest, is_finite(logits[at]) ? logits[at] : INFINITY);
  }
  greatest = reduce_block<threads>(greatest, Greatest());
  float total = 0;
  for (int at = thread_index(); at < count; at += threads) total += expf(logits[at] - greatest);
  total = reduce_block<threads>(total, Sum());
  for (int at = thread_index(); at < count; at += threads) {
    const float score = args.rule.score == RoutingRule::Score::softmax
                            ? expf(logits[at] - greatest) / total
                            : sigmoid(logits[at]);
    ballot.scores[at] = is_finite(greatest) ? score : NAN;
    ballot.merits[at] = is_finite(greatest) ? score + args.bias[at] : 0.0F;
  }
  __syncthreads();
}

__device__ __forceinline__ void bar_worse_groups(const RoutingRule& rule, const Ballot& ballot) {
  const int size = rule.num_experts / rule.num_groups;
  for (int group = thread_index(); group < rule.num_groups; group += threads) {
    float best = -INFINITY;
    float second = -INFINITY;
    for (int at = group * size; at < (group + 1) * size; ++at) {
      second = fmaxf(second, fminf(best, ballot.merits[at]));
      best = fmaxf(best, ballot.merits[at]);
    }
    ballot.group_merits[group] = size > 1 ? best + second : best;
  }
  __syncthreads();
  for (int at = thread_index(); at < rule.num_experts; at += threads) {
    if (rank_of(ballot.group_merits, rule.num_groups, at / size) >= rule.top_groups) {
      ballot.merits[at] = -INFINITY;
    }
  }
  __syncthreads();
}

__device__ __forceinline__ void write_pick(const RouteArgs& args, const Ballot& ballot,
                                           int expert) {
  const RoutingRule& rule = args.rule;
  std::int64_t pick = std::int64_t{blockIdx.x} * rule.top_k;
  float sum = 0;
  for (int at = 0; at < rule.num_experts; ++at) {
    if (ballot.is_chosen[at] == 0) continue;
    sum += ballot.scores[at];
    pick += at < expert ? 1 : 0;
  }
  const float divisor = rule.renormalizes ? sum + rule.sum_epsilon : 1.0F;
  args.experts[pick] = expert;
  args.weights[pick] = ballot.scores[expert] / divisor * args.scales[expert];
}

/// A block for each row.
__global__ void __launch_bounds__(threads) route(RouteArgs args) {
  const RoutingRule& rule = args.rule;
  const int count = rule.num_experts;
  auto* shared = reinterpret_cast<float*>(dynamic_shared());
  const Ballot ballot{shared, shared + count, shared + 2 * count,
                      reinterpret_cast<int*>(shared + 3 * count)};
  score_experts(args, ballot);
  if (rule.top_groups < rule.num_groups) bar_worse_groups(rule, ballot);
  for (int at = thread_index(); at < count; at += threads) {
    ballot.is_chosen[at] = rank_of(ballot.merits, count, at) < rule.top_k ? 1 : 0;
  }
  __syncthreads();
  for (int at = thread_index(); at < count; at += threads) {
    if (ballot.is_chosen[at] != 0) write_pick(args, ballot, at);
  }
}

/// A block for each expert, as in the next.
__global__ void __launch_bounds__(sort_threads) count_picks(SortPicksArgs args) {
  const int expert = static_cast<int>(blockIdx.x);
  int count = 0;
#pragma unroll 8
  for (int pick = thread_index(); pick < args.num_picks; pick += sort_threads) {
    count += args.experts[pick] == expert ? 1 : 0;
  }
  count = reduce_block<sort_threads>(count, Sum());
  if (thread_index() == 0) args.counts[expert] = count;
}

__global__ void __launch_bounds__(sort_threads) place_picks(SortPicksArgs args) {
  __shared__ int placed;
  const int expert = static_cast<int>(blockIdx.x);
  const int count = args.counts[expert];
  const bool is_last = expert == args.num_experts - 1;
  if (count == 0 && !is_last) return;
  const int size = args.tile_rows;
  if (thread_index() == 0) placed = 0;  // The reductions' barriers publish this.
  int first = 0;
  int first_tile = 0;
  for (int earlier = thread_index(); earlier < expert; earlier += sort_threads) {
    first += args.counts[earlier];
    first_tile += (args.counts[earlier] + size - 1) / size;
  }
  first = reduce_block<sort_threads>(first, Sum());
  first_tile = reduce_block<sort_threads>(first_tile, Sum());
#pragma unroll 8
  for (int pick = thread_index(); pick < args.num_picks; pick += sort_threads) {
    if (args.experts[pick] == expert) args.sorted.order[first + atomicAdd(&placed, 1)] = pick;
  }
  // The last expert also empties the tiles that are left over.
  const int tiles = is_last ? args.sorted.max_tiles - first_tile : (count + size - 1) / size;
  for (int tile = thread_index(); tile < tiles; tile += sort_threads) {
    args.sorted.tiles[first_tile + tile] = {expert, first + tile * size,
                                            max(min(count - tile * size, size), 0)};
  }
}

/// A thread for each pack of each row.
template <class T>
__global__ void sum_picks(SumPicksArgs args) {
  const int column = (static_cast<int>(blockIdx.y) * threads + thread_index()) * pack_size;
  if (column >= args.stride) return;
  const std::int64_t row = blockIdx.x;
  Pack sum{};
  for (std::int64_t pick = row * args.top_k; pick < (row + 1) * args.top_k; ++pick) {
    Pack term = load_pack(static_cast<const T*>(args.results) + pick * args.stride + column);
    scale_by(term, args.weights[pick]);
    add_to(sum, term);
  }
  store_pack(sum, static_cast<T*>(args.out) + row * args.stride + column);
}

}  // namespace

void enqueue(const RouteArgs& args, cudaStream_t stream) {
  const int bytes = Ballot::num_arrays * args.rule.num_experts * sizeof(float);
  launch(route, {dim3(args.rows), threads, bytes}, args, stream);
}

void enqueue(const SortPicksArgs& args, cudaStream_t stream) {
  const Geometry geometry{dim3(args.num_experts), sort_threads};
  launch(count_picks, geometry, args, stream);
  launch(place_picks, geometry, args, stream);
}

void enqueue(const SumPicksArgs& args, cudaStream_t stream) {
  const dim3 blocks(args.rows, divide_up(args.stride, threads * pack_size));
  with_element(args.dtype,
               [&]<class T>(T) { launch(sum_picks<T>, {blocks, threads}, args, stream); });
}

}  // namespace troupe::cuda
