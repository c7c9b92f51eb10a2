// The two fast products, and the widening of a slab. Each loads a step of weights ahead of the one
// that it multiplies.

#include <algorithm>

#include "gpu/kernels/dynamic_shared.cuh"
#include "gpu/kernels/fast_tools.cuh"

namespace troupe::cuda {
namespace {

constexpr int most_warps = 8;
constexpr int most_threads = most_warps * warp_lanes;
constexpr int widening_threads = 128;

/// What the warps of a block leave for its last step. The padding spreads lanes over the banks.
using WarpSums = float[few_rows][warp_outputs + 4];

struct FewRowsLaunch {
  FewRowsArgs args;
  int warps;
};

__device__ __forceinline__ float bias_of(const FastProduct& product, int matrix, int output) {
  if (product.bias == nullptr) return 0;
  return product.bias[std::int64_t{matrix} * product.out_stride + output];
}

/// A lone matrix's rows are picks that need no sorting.
__device__ __forceinline__ PickTile own_tile(const FewRowsArgs& args) {
  if (args.sorted.tiles != nullptr) return args.sorted.tiles[blockIdx.x];
  const int first = static_cast<int>(blockIdx.x) * few_rows;
  return {0, first, min(args.rows - first, few_rows)};
}

__device__ __forceinline__ int pick_at(const FewRowsArgs& args, int place) {
  return args.sorted.order != nullptr ? args.sorted.order[place] : place;
}

/// Adds up the warps' sums, a lane for each output and a warp for each row.
template <class T>
__device__ __forceinline__ void store_sums(const FewRowsLaunch& launched, const PickTile& tile,
                                           const WarpSums* of_warp) {
  const FastProduct& product = launched.args.product;
  const int lane = thread_index() % warp_lanes;
  const int output = static_cast<int>(blockIdx.y) * warp_outputs + lane;
  if (output >= product.out_stride) return;
  for (int row = thread_index() / warp_lanes; row < tile.count; row += launched.warps) {
    float sum = bias_of(product, tile.expert, output);
    for (int warp = 0; warp < launched.warps; ++warp) sum += of_warp[warp][row][lane];
    const auto at =
        std::int64_t{pick_at(launched.args, tile.first + row)} * product.out_stride + output;
    if (product.out_dtype == DType::f32) {
      static_cast<float*>(product.out)[at] = sum;
    } else {
      static_cast<T*>(product.out)[at] = from_float<T>(sum);
    }
  }
}

/// A block for each tile of rows and each 32 outputs. Its warps take the steps in turn. Two blocks
/// share a multiprocessor, unless that would spill registers.
template <class T, FastFormat Format>
__global__ void __launch_bounds__(most_threads, Format == FastFormat::int4_k ? 1 : 2)
    multiply_few_rows(FewRowsLaunch launched) {
  constexpr int tiles = few_rows / tile_rows;
  const FewRowsArgs& args = launched.args;
  const FastWeights& weights = args.product.weights;
  const PickTile tile = own_tile(args);
  if (tile.count == 0) return;
  const int warp = thread_index() / warp_lanes;
  StepLoader<T, Format> loader(weights,
                               tile.expert > 0 ? weights.stack[tile.expert].rows : weights.rows,
                               static_cast<int>(blockIdx.y) * warp_outputs);
  loader.start(weights, warp * step_inputs<Format>);
  const T* in[tiles];
#pragma unroll
  for (int i = 0; i < tiles; ++i) {
    const int place = tile.first + min(i * tile_rows + group_in_warp(), tile.count - 1);
    in[i] = static_cast<const T*>(args.product.in) +
            std::int64_t{pick_at(args, place) / args.picks_per_row} * weights.inputs;
  }

  TileSums sums[tiles] = {};
  uint4 inputs[tiles][run_packs<Format>] = {};
  const int stride = launched.warps * step_inputs<Format>;
#pragma unroll 1
  for (int first = warp * step_inputs<Format>; first < weights.inputs; first += stride) {
    const int column = first + lane_in_group() * run_inputs<Format>;
    const bool is_inside = column < weights.inputs;
#pragma unroll
    for (int i = 0; i < tiles; ++i) {
      if (i * tile_rows >= tile.count) break;
#pragma unroll
      for (int pack = 0; pack < run_packs<Format>; ++pack) {
        inputs[i][pack] =
            is_inside ? __ldg(reinterpret_cast<const uint4*>(in[i] + column) + pack) : uint4{};
      }
    }
    const Step step = loader.take(weights);
    if (first + stride < weights.inputs) loader.start(weights, first + stride);
    add_step<T, Format, tiles>(
        step, tile.count, [&](int i, int pack) { return inputs[i][pack]; }, sums);
  }

  auto* of_warp = reinterpret_cast<WarpSums*>(dynamic_shared());
#pragma unroll
  for (int i = 0; i < 2 * tiles; ++i) {
    float* to = of_warp[warp][i / 2 * tile_rows + 2 * lane_in_group() + i % 2];
#pragma unroll
    for (int output = 0; output < lane_outputs; ++output) {
      to[group_in_warp() * lane_outputs + output] = sums[i / 2].of(output, i % 2);
    }
  }
  __syncthreads();
  store_sums<T>(launched, tile, of_warp);
}

/// A stage is so many inputs of a tile's rows, in shared memory.
constexpr int stage_inputs = 128;
constexpr int stage_packs = stage_inputs / pack_size;
/// A group reads four packs that are side by side, and the padding puts the next group's in the
/// other half of the banks.
using Stage = uint4[many_rows][stage_packs + group_lanes];

/// A thread's share of the copying: one pack of each of a few rows.
template <class T, FastFormat Format>
class StageFiller {
 public:
  __device__ StageFiller(const ManyRowsArgs& args, const PickTile& tile) {
#pragma unroll
    for (int i = 0; i < rounds; ++i) {
      const int row = own_row(i);
      sources_[i] =
          row < tile.count ? args.sorted.order[tile.first + row] / args.picks_per_row : -1;
    }
  }

  __device__ __forceinline__ void start(const FastProduct& product, int first_input,
                                        Stage& stage) const {
    constexpr int packs = run_packs<Format>;
    const int pack = thread_index() % stage_packs;
    const int run = pack / packs;
    const int place = (run / group_lanes * packs + pack % packs) * group_lanes + run % group_lanes;
    const int column = first_input + pack * pack_size;
#pragma unroll
    for (int i = 0; i < rounds; ++i) {
      const bool reads = sources_[i] >= 0 && column < product.weights.inputs;
      const auto at = reads ? std::int64_t{sources_[i]} * product.weights.inputs + column : 0;
      start_copy(&stage[own_row(i)][place], static_cast<const T*>(product.in) + at, reads);
    }
  }

 private:
  static constexpr int rounds = many_rows * stage_packs / most_threads;

  __device__ static int own_row(int round) {
    return (round * most_threads + thread_index()) / stage_packs;
  }

  int sources_[rounds];  ///< Rows of `in`, or -1.
};

template <class T>
__device__ __forceinline__ void store_tiles(const ManyRowsArgs& args, const PickTile& tile,
                                            int first_output, const TileSums* sums) {
  const FastProduct& product = args.product;
  const int output = first_output + group_in_warp() * lane_outputs;
  if (output >= product.out_stride) return;
  float bias[lane_outputs];
#pragma unroll
  for (int i = 0; i < lane_outputs; ++i) bias[i] = bias_of(product, tile.expert, output + i);
#pragma unroll
  for (int half = 0; half < 2 * many_rows / tile_rows; ++half) {
    const int row = half / 2 * tile_rows + 2 * lane_in_group() + half % 2;
    if (row >= tile.count) continue;
    T elements[lane_outputs];
#pragma unroll
    for (int i = 0; i < lane_outputs; ++i) {
      elements[i] = from_float<T>(sums[half / 2].of(i, half % 2) + bias[i]);
    }
    std::uint64_t bits = 0;
    memcpy(&bits, elements, sizeof bits);
    const std::int64_t pick = args.sorted.order[tile.first + row];
    T* to = static_cast<T*>(product.out) + pick * product.out_stride + output;
    *reinterpret_cast<std::uint64_t*>(to) = bits;
  }
}

/// A block for each tile of picks and each 256 outputs. Its warps share the rows, in two stages.
template <class T, FastFormat Format>
__global__ void __launch_bounds__(most_threads) multiply_many_rows(ManyRowsArgs args) {
  constexpr int tiles = many_rows / tile_rows;
  constexpr int size = step_inputs<Format>;
  const FastWeights& weights = args.product.weights;
  const PickTile tile = args.sorted.tiles[blockIdx.x];
  if (tile.count == 0) return;
  auto* stages = reinterpret_cast<Stage*>(dynamic_shared());
  const StageFiller<T, Format> filler(args, tile);
  filler.start(args.product, 0, stages[0]);
  const int first_output =
      (static_cast<int>(blockIdx.y) * most_warps + thread_index() / warp_lanes) * warp_outputs;
  StepLoader<T, Format> loader(weights, weights.stack[tile.expert].rows, first_output);
  loader.start(weights, 0);

  TileSums sums[tiles] = {};
#pragma unroll 1
  for (int first = 0; first < weights.inputs; first += size) {
    const int stage = first / stage_inputs % 2;
    if (first % stage_inputs == 0) {
      finish_copies();
      __syncthreads();  // This stage is full, and no warp still reads the other.
      if (first + stage_inputs < weights.inputs) {
        filler.start(args.product, first + stage_inputs, stages[1 - stage]);
      }
    }
    if (first_output >= weights.outputs) continue;
    const Step step = loader.take(weights);
    if (first + size < weights.inputs) loader.start(weights, first + size);
    const int place = first % stage_inputs / pack_size + lane_in_group();
    const auto in = [&](int i, int pack) {
      return stages[stage][i * tile_rows + group_in_warp()][place + pack * group_lanes];
    };
    add_step<T, Format, tiles>(step, tile.count, in, sums);
  }
  store_tiles<T>(args, tile, first_output, sums);
}

/// A thread for each run.
template <class T, FastFormat Format>
__global__ void widen_slab(WidenSlabArgs args) {
  const FastWeights& weights = args.weights;
  const int column =
      (static_cast<int>(blockIdx.y) * widening_threads + thread_index()) * run_inputs<Format>;
  if (column >= weights.inputs) return;
  const std::int64_t output =
      min(args.first_output + static_cast<int>(blockIdx.x), weights.outputs - 1);
  const Run run = load_run<Format>(weights, weights.rows + output * weights.layout.bytes, column);
  const RunTerms terms = terms_of<T, Format>(weights, run);
  T* to = static_cast<T*>(args.out) + std::int64_t{blockIdx.x} * weights.inputs + column;
#pragma unroll
  for (int pack = 0; pack < run_packs<Format>; ++pack) {
    store_bits(decode_run_pack<T, Format>(run.codes, terms, pack), to + pack * pack_size);
  }
}

}  // namespace

void enqueue(const FewRowsArgs& args, cudaStream_t stream) {
  const FastProduct& product = args.product;
  const dim3 blocks(
      args.sorted.tiles != nullptr ? args.sorted.max_tiles : divide_up(args.rows, few_rows),
      divide_up(product.out_stride, warp_outputs));
  with_format(product.dtype, product.weights.format, [&]<class T, FastFormat Format>() {
    // With two steps or more, a warp has one to load while it multiplies another.
    const int steps = divide_up(product.weights.inputs, step_inputs<Format>);
    const int warps = std::clamp(steps / 2, 1, most_warps);
    launch(multiply_few_rows<T, Format>,
           {blocks, warps * warp_lanes, warps * int{sizeof(WarpSums)}}, FewRowsLaunch{args, warps},
           stream);
  });
}

void enqueue(const ManyRowsArgs& args, cudaStream_t stream) {
  const FastProduct& product = args.product;
  const dim3 blocks(args.sorted.max_tiles,
                    divide_up(product.out_stride, most_warps * warp_outputs));
  with_format(product.dtype, product.weights.format, [&]<class T, FastFormat Format>() {
    launch(multiply_many_rows<T, Format>, {blocks, most_threads, 2 * sizeof(Stage)}, args, stream);
  });
}

void enqueue(const WidenSlabArgs& args, cudaStream_t stream) {
  with_format(args.dtype, args.weights.format, [&]<class T, FastFormat Format>() {
    const dim3 blocks(args.outputs,
                      divide_up(args.weights.inputs, widening_threads * run_inputs<Format>));
    launch(widen_slab<T, Format>, {blocks, widening_threads}, args, stream);
  });
}

}  // namespace troupe::cuda
