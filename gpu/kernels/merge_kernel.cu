// Makes a row's attention of its partial results, each weighted by the total of its keys.

#include "gpu/kernels/task_tools.cuh"

namespace troupe::cuda {
namespace {

constexpr int warps = 4;

/// A warp for each head of each row. A slot with no weight at all holds NaN, and is left out.
template <class T>
__global__ void merge_slots(MergeArgs args) {
  const AttendArgs& attend = args.attend;
  const AttentionShape& shape = attend.layer.shape;
  const RowMerge merge = args.merges[blockIdx.x];
  const int head = static_cast<int>(blockIdx.y) * warps + thread_index() / warp_lanes;
  if (merge.num_slots == 0 || head >= shape.num_heads) return;
  const int lane = thread_index() % warp_lanes;
  const std::int32_t* slots = attend.lists + merge.slots_at;
  const float* log_totals = attend.log_totals + head;

  float greatest = no_score;
  for (int i = lane; i < merge.num_slots; i += warp_lanes) {
    greatest = fmaxf(greatest, log_totals[slots[i] * shape.num_heads]);
  }
  greatest = reduce_lanes(greatest, Greatest());

  for (int column = lane * 4; column < shape.head_size; column += warp_lanes * 4) {
    float total = 0;
    float4 sums{};
#pragma unroll 8
    for (int i = 0; i < merge.num_slots; ++i) {
      const float log_total = log_totals[slots[i] * shape.num_heads];
      const float* partial = attend.partials + out_offset(shape, slots[i], head);
      const float4 loaded = *reinterpret_cast<const float4*>(partial + column);
      const float4 values = log_total == -INFINITY ? float4{} : loaded;
      const float weight = exp2f(log_total - greatest);
      total += weight;
      sums = {sums.x + weight * values.x, sums.y + weight * values.y, sums.z + weight * values.z,
              sums.w + weight * values.w};
    }
    write_output<T>(attend, merge.row, head, column, scaled(sums, 1 / total),
                    greatest + log2f(total));
  }
}

}  // namespace

void prepare_merge(DType dtype) {
  with_element(dtype, []<class T>(T) { prepare_kernel(merge_slots<T>, warps * warp_lanes, 0); });
}

void enqueue(const MergeArgs& args, cudaStream_t stream) {
  const dim3 blocks(args.num_merges, divide_up(args.attend.layer.shape.num_heads, warps));
  with_element(args.attend.layer.dtype, [&]<class T>(T) {
    launch(merge_slots<T>, {blocks, warps * warp_lanes}, args, stream);
  });
}

}  // namespace troupe::cuda
