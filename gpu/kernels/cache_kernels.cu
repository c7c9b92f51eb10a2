#include "gpu/kernels/paged_tools.cuh"

namespace troupe::cuda {
namespace {

constexpr int threads = 128;
constexpr int warps = threads / warp_lanes;

/// The whole warp must call it.
template <class T>
__device__ __forceinline__ void normalize(T* head, HeadNorm norm, int size, int lane) {
  float squares = 0;
  for (int i = lane; i < size; i += warp_lanes) squares += to_float(head[i]) * to_float(head[i]);
  const float scale =
      norm_scale(reduce_lanes(squares, Sum()) / static_cast<float>(size), norm.epsilon);
  for (int i = lane; i < size; i += warp_lanes) {
    head[i] = from_float<T>(to_float(head[i]) * scale * norm.weight[i]);
  }
  __syncwarp();  // A rotation pairs elements that different lanes wrote.
}

template <class T>
__device__ __forceinline__ void rotate(T* head, const float* rotation, int frequencies, int lane) {
  for (int i = lane; i < frequencies; i += warp_lanes) {
    const float cosine = rotation[i];
    const float sine = rotation[frequencies + i];
    const float x = to_float(head[i]);
    const float y = to_float(head[frequencies + i]);
    head[i] = from_float<T>(x * cosine - y * sine);
    head[frequencies + i] = from_float<T>(y * cosine + x * sine);
  }
}

// An infinite key could score minus infinity and go unnoticed. A value that is not finite would
// spoil the earlier rows of its tile, whose weight for it is zero. So either is stored as NaN in
// the key, which reaches exactly the queries that see the position.

__device__ __forceinline__ Pack storable_key(Pack key, const Pack& value) {
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    if (!is_finite(key.at[i]) || !is_finite(value.at[i])) key.at[i] = NAN;
  }
  return key;
}

__device__ __forceinline__ Pack storable_value(Pack value) {
#pragma unroll
  for (float& element : value.at) element = is_finite(element) ? element : 0.0F;
  return value;
}

/// A warp for each query, key and value head of each row.
template <class T>
__global__ void rope_and_store(RopeAndStoreArgs args) {
  const AttentionShape& shape = args.layer.shape;
  const int lane = thread_index() % warp_lanes;
  const int head = static_cast<int>(blockIdx.y) * warps + thread_index() / warp_lanes;
  const int first_value_head = shape.num_heads + shape.num_kv_heads;
  if (head >= first_value_head + shape.num_kv_heads) return;

  const RowInput input = args.inputs[blockIdx.x];
  T* elements = static_cast<T*>(args.qkv) + qkv_offset(shape, blockIdx.x, head);
  const bool is_value = head >= first_value_head;
  if (!is_value) {
    const HeadNorm norm = head < shape.num_heads ? args.query_norm : args.key_norm;
    if (norm.weight != nullptr) normalize(elements, norm, shape.head_size, lane);
    const std::int64_t rotation = std::int64_t{input.position} * 2 * args.num_frequencies;
    rotate(elements, args.rotations + rotation, args.num_frequencies, lane);
  }
  __syncwarp();

  const int column = lane * pack_size;
  if (head < shape.num_heads || column >= shape.head_size) return;
  const int kv_head = head - (is_value ? first_value_head : shape.num_heads);
  const PagedHead<T> paged(args.layer, input.table_offset, kv_head);
  T* slot = paged.key(input.position) + column;
  const Pack own = load_pack(elements + column);
  if (is_value) {
    store_pack(storable_value(own), slot + paged.value_offset());
  } else {
    const T* value = elements + shape.num_kv_heads * shape.head_size;
    store_pack(storable_key(own, load_pack(value + column)), slot);
  }
}

/// A thread has the same bytes of every block, so a copy may read what an earlier one wrote.
__global__ void copy_blocks(CopyBlocksArgs args) {
  const int byte = static_cast<int>((blockIdx.x * threads + threadIdx.x) * sizeof(uint4));
  if (byte >= args.block_bytes) return;
  std::byte* start = args.cache + blockIdx.y * args.layer_bytes + byte;
  const std::int64_t stride = args.block_bytes;
  for (int i = 0; i < args.num_copies; ++i) {
    const BlockCopy copy = args.copies[i];
    store_bits(load_bits(start + copy.from * stride), start + copy.to * stride);
  }
}

}  // namespace

void enqueue(const RopeAndStoreArgs& args, cudaStream_t stream) {
  const int heads = args.layer.shape.num_heads + 2 * args.layer.shape.num_kv_heads;
  with_element(args.layer.dtype, [&]<class T>(T) {
    launch(rope_and_store<T>, {dim3(args.rows, divide_up(heads, warps)), threads}, args, stream);
  });
}

void enqueue(const CopyBlocksArgs& args, cudaStream_t stream) {
  const int blocks = divide_up(args.block_bytes, threads * sizeof(uint4));
  launch(copy_blocks, {dim3(blocks, args.num_layers), threads}, args, stream);
}

}  // namespace troupe::cuda
