// What the kernels that follow a plan of attention have in common: a thread block's share of it,
// and the way that its results leave.
#pragma once

#include "gpu/kernels/paged_tools.cuh"

namespace troupe::cuda {

/// The running maximum before any score. It is finite, so that a masked score of minus infinity
/// can be taken from it.
inline constexpr float no_score = -FLT_MAX;

/// A task's rows, each with some of the query heads of one KV head. Query i is head i % num_heads
/// of row i / num_heads.
struct TaskShare {
  AttentionTask task;
  int kv_head;
  int first_head;
  int num_heads;

  __device__ int num_queries() const { return task.num_rows * num_heads; }
  __device__ int head_of(int query) const { return first_head + query % num_heads; }
  __device__ int slot_of(int query) const { return task.first_slot + query / num_heads; }
  __device__ int row_of(const AttendArgs& args, int query) const {
    const int at = task.first_row + query / num_heads;
    return task.lists_rows != 0 ? args.lists[at] : at;
  }
};

/// A task's thread blocks are neighbours, so tasks start in the plan's order.
__device__ __forceinline__ TaskShare own_share(const AttendArgs& args, int max_queries) {
  const AttentionShape& shape = args.layer.shape;
  const int group = shape.num_heads / shape.num_kv_heads;
  const int slices = (group + max_queries - 1) / max_queries;
  const int block = static_cast<int>(blockIdx.x);
  const int kv_head = block / slices % shape.num_kv_heads;
  const int in_group = block % slices * max_queries;
  return {args.tasks[block / slices / shape.num_kv_heads], kv_head, kv_head * group + in_group,
          min(max_queries, group - in_group)};
}

/// One comparison, since a key before the first wraps around.
__device__ __forceinline__ bool is_in_sight(const AttentionTask& task, int row, int key) {
  return static_cast<unsigned>(key - row - task.first_seen) <=
         static_cast<unsigned>(task.last_seen - task.first_seen);
}

__device__ __forceinline__ float4 scaled(float4 values, float factor) {
  return {values.x * factor, values.y * factor, values.z * factor, values.w * factor};
}

/// `to` is a multiple of 8 bytes.
template <class T>
__device__ __forceinline__ void store_four(float4 values, T* to) {
  const T elements[] = {from_float<T>(values.x), from_float<T>(values.y), from_float<T>(values.z),
                        from_float<T>(values.w)};
  std::uint64_t bits = 0;
  memcpy(&bits, elements, sizeof bits);
  *reinterpret_cast<std::uint64_t*>(to) = bits;
}

/// Writes four finished columns, less the share of the softmax that a sink takes.
template <class T>
__device__ __forceinline__ void write_output(const AttendArgs& args, int row, int head, int column,
                                             float4 values, float log_total) {
  if (args.sinks != nullptr) {
    values = scaled(values, 1 / (1 + exp2f(args.sinks[head] * log2_e - log_total)));
  }
  store_four(values, static_cast<T*>(args.out) + out_offset(args.layer.shape, row, head) + column);
}

/// `results` is [queries, stride], already divided by each query's total. A query that has no
/// weight at all has results of NaN, and a log total of minus infinity.
template <class T, int Threads>
__device__ __forceinline__ void write_results(const AttendArgs& args, const TaskShare& share,
                                              const float* results, int stride,
                                              const float* log_totals) {
  constexpr int lanes = 8;  // Of one query.
  const AttentionShape& shape = args.layer.shape;
  for (int query = thread_index() / lanes; query < share.num_queries(); query += Threads / lanes) {
    const int row = share.row_of(args, query);
    const int slot = share.slot_of(query);
    const int head = share.head_of(query);
    for (int column = thread_index() % lanes * 4; column < shape.head_size; column += lanes * 4) {
      const float4 values = *reinterpret_cast<const float4*>(results + query * stride + column);
      if (share.task.first_slot == no_slot) {
        write_output<T>(args, row, head, column, values, log_totals[query]);
        continue;
      }
      *reinterpret_cast<float4*>(args.partials + out_offset(shape, slot, head) + column) = values;
      if (column == 0) args.log_totals[slot * shape.num_heads + head] = log_totals[query];
    }
  }
}

/// Lets a kernel have the most shared memory that every GPU offers, since layers of different
/// shapes may share it. Returns how many thread blocks of this size a multiprocessor holds.
template <class Args>
int prepare_kernel(void (*kernel)(Args), int threads, int shared_bytes) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, max_shared_bytes),
        "asking for shared memory");
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes),
        "asking how many thread blocks fit");
  return blocks;
}

}  // namespace troupe::cuda
