// Attention for latent layers, and for the head sizes that the tuned kernels lack.
//
// A block takes one head of one row. Its warps take the positions in turn, each with an online
// softmax of its own, and read none that the row does not see. Scores are in powers of two.

#include "gpu/kernels/dynamic_shared.cuh"
#include "gpu/kernels/paged_tools.cuh"

namespace troupe::cuda {
namespace {

constexpr int warps = 4;
constexpr int threads = warps * warp_lanes;
constexpr int lane_packs = max_head_size / (warp_lanes * pack_size);

/// A lane's part of a head.
struct Packs {
  Pack at[lane_packs];
};

__device__ __forceinline__ int column_of(int pack) {
  return (pack * warp_lanes + thread_index() % warp_lanes) * pack_size;
}

/// Columns past the head's end are zeros.
template <class T>
__device__ __forceinline__ Packs load_head(const T* head, int size) {
  Packs packs{};
#pragma unroll
  for (int p = 0; p < lane_packs; ++p) {
    if (column_of(p) < size) packs.at[p] = load_pack(head + column_of(p));
  }
  return packs;
}

/// Columns past the head's end are left as they are.
template <bool IsFp8, class T>
__device__ __forceinline__ void load_position(const PagedHead<T>& paged, int position, int size,
                                              Packs& key, Packs& value) {
#pragma unroll
  for (int p = 0; p < lane_packs; ++p) {
    if (column_of(p) >= size) continue;
    const KeyAndValue bits = paged.template load<IsFp8>(position, column_of(p));
    key.at[p] = unpack<T>(&bits.key);
    value.at[p] = unpack<T>(&bits.value);
  }
}

/// The whole warp must call it.
__device__ __forceinline__ float dot(const Packs& a, const Packs& b) {
  float sum = 0;
#pragma unroll
  for (int p = 0; p < lane_packs; ++p) {
#pragma unroll
    for (int i = 0; i < pack_size; ++i) sum += a.at[p].at[i] * b.at[p].at[i];
  }
  return reduce_lanes(sum, Sum());
}

/// Leaves the partial result of this warp's positions.
template <class T>
__device__ __forceinline__ void attend_in_warp(const AttendArgs& args, const RowInput& input,
                                               int head, float* partial) {
  const AttentionShape& shape = args.layer.shape;
  const int size = shape.head_size;
  const PagedHead<T> paged(args.layer, input.table_offset,
                           head / (shape.num_heads / shape.num_kv_heads));
  const Packs query =
      load_head(static_cast<const T*>(args.qkv) + qkv_offset(args.layer, blockIdx.x, head), size);
  float greatest = no_score;
  float total = 0;
  Packs sums{};
  for (int position = first_visible(input.position, args.window) + thread_index() / warp_lanes;
       position <= input.position; position += warps) {
    Packs key{};
    Packs value{};
    if (args.layer.is_fp8) {
      load_position<true>(paged, position, size, key, value);
    } else {
      load_position<false>(paged, position, size, key, value);
    }
    const float score = dot(query, key) * args.scale * log2_e;
    const float fade = exp2f(greatest - fmaxf(greatest, score));
    greatest = fmaxf(greatest, score);
    const float weight = exp2f(score - greatest);
    total = total * fade + weight;
#pragma unroll
    for (int p = 0; p < lane_packs; ++p) {
      scale_by(sums.at[p], fade);
      scale_by(value.at[p], weight);
      add_to(sums.at[p], value.at[p]);
    }
  }
#pragma unroll
  for (int p = 0; p < lane_packs; ++p) {
    if (column_of(p) >= size) continue;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) partial[column_of(p) + i] = sums.at[p].at[i];
  }
  if (column_of(0) == 0) {
    partial[size] = greatest;
    partial[size + 1] = total;
  }
}

template <class T>
__global__ void __launch_bounds__(threads, 1) attend_row(GeneralAttentionArgs args) {
  auto* partials = reinterpret_cast<float*>(dynamic_shared());
  const int size = args.attend.layer.shape.head_size;
  const int row = static_cast<int>(blockIdx.x);
  const int head = static_cast<int>(blockIdx.y);
  attend_in_warp<T>(args.attend, args.inputs[row], head,
                    partials + thread_index() / warp_lanes * (size + partial_extras));
  __syncthreads();
  for (int column = thread_index(); column < size; column += threads) {
    write_output<T>(args.attend, row, head, column, merge(partials, warps, size, column));
  }
}

}  // namespace

void enqueue(const GeneralAttentionArgs& args, cudaStream_t stream) {
  const PagedLayer& layer = args.attend.layer;
  const int bytes = warps * (layer.shape.head_size + partial_extras) * sizeof(float);
  with_element(layer.dtype, [&]<class T>(T) {
    launch(attend_row<T>, {dim3(args.rows, layer.shape.num_heads), threads, bytes}, args, stream);
  });
}

}  // namespace troupe::cuda
