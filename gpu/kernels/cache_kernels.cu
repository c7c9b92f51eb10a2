#include "gpu/kernels/paged_tools.cuh"

namespace troupe::cuda {
namespace {

constexpr int threads = 128;
constexpr int warps = threads / warp_lanes;

// The whole warp must call each function on a head, and may read all of that head afterwards.

__device__ __forceinline__ int own_lane() {
  return thread_index() % warp_lanes;
}

template <class T>
__device__ __forceinline__ void normalize(T* head, HeadNorm norm) {
  if (norm.weight == nullptr) return;
  normalize_in_warp(head, norm.weight, norm.size, norm.epsilon);
  __syncwarp();
}

template <class T>
__device__ __forceinline__ void rotate(T* head, const Rotations& rotations, int position) {
  const int frequencies = rotations.num_frequencies;
  const float* rotation = rotations.table + std::int64_t{position} * 2 * frequencies;
  for (int i = own_lane(); i < frequencies; i += warp_lanes) {
    const float cosine = rotation[i];
    const float sine = rotation[frequencies + i];
    const float x = to_float(head[i]);
    const float y = to_float(head[frequencies + i]);
    head[i] = from_float<T>(x * cosine - y * sine);
    head[frequencies + i] = from_float<T>(y * cosine + x * sine);
  }
  __syncwarp();
}

template <class T>
__device__ __forceinline__ void prepare_query(const RopeAndStoreArgs& args, T* query,
                                              int position) {
  normalize(query, args.query_norm);
  rotate(query, args.rotations, position);
  if (args.rotations.query_growth == 0) return;
  const int periods = position / args.rotations.query_period;
  const float factor = 1 + args.rotations.query_growth * log1pf(static_cast<float>(periods));
  for (int i = own_lane(); i < args.layer.shape.head_size; i += warp_lanes) {
    query[i] = from_float<T>(to_float(query[i]) * factor);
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

/// Infinity if an element is not finite.
template <class T>
__device__ __forceinline__ float greatest_size(const T* head, int size) {
  float greatest = 0;
  for (int i = own_lane(); i < size; i += warp_lanes) {
    const float element = to_float(head[i]);
    greatest = is_finite(element) ? fmaxf(greatest, fabsf(element)) : INFINITY;
  }
  return reduce_lanes(greatest, Greatest());
}

/// Here an overflow leaves codes of zero, and scales of NaN and 0. A latent is its own `value`.
template <class T>
__device__ __forceinline__ void store_fp8(const T* key, const T* value, int size,
                                          const CachedHead& slot) {
  const float key_scale = fp8_scale_for(greatest_size(key, size));
  const float value_scale = fp8_scale_for(greatest_size(value, size));
  const bool fits = fmaxf(key_scale, value_scale) <= fp8::greatest_scale;
  for (int at = own_lane() * pack_size; at < size; at += warp_lanes * pack_size) {
    *reinterpret_cast<Fp8Codes*>(slot.key + at) =
        fits ? encode_fp8(load_pack(key + at), key_scale) : 0;
    *reinterpret_cast<Fp8Codes*>(slot.value + at) =
        fits ? encode_fp8(load_pack(value + at), value_scale) : 0;
  }
  if (own_lane() != 0) return;
  *slot.scales =
      __float_as_uint(fits ? key_scale : NAN) >> 16 | __float_as_uint(fits ? value_scale : 0.0F);
}

__device__ __forceinline__ CachedHead slot_of(const RopeAndStoreArgs& args, const RowInput& input,
                                              int kv_head) {
  const int block_size = args.layer.block_size;
  const BlockId block =
      args.tables[input.table_offset + input.position / block_size * args.table_row_width];
  return cached_head(args.layer, block, kv_head, input.position % block_size);
}

template <class T>
__device__ __forceinline__ void store_key_and_value(const RopeAndStoreArgs& args, T* key,
                                                    const RowInput& input, int kv_head) {
  const AttentionShape& shape = args.layer.shape;
  T* value = key + shape.num_kv_heads * shape.head_size;
  normalize(key, args.key_norm);
  normalize(value, args.value_norm);
  rotate(key, args.rotations, input.position);
  const CachedHead slot = slot_of(args, input, kv_head);
  if (args.layer.is_fp8) return store_fp8(key, value, shape.head_size, slot);
  for (int at = own_lane() * pack_size; at < shape.head_size; at += warp_lanes * pack_size) {
    const Pack values = load_pack(value + at);
    store_pack(storable_key(load_pack(key + at), values), reinterpret_cast<T*>(slot.key) + at);
    store_pack(storable_value(values), reinterpret_cast<T*>(slot.value) + at);
  }
}

/// A latent is stored as a key. Attention makes a finite value of it.
template <class T>
__device__ __forceinline__ void store_latent(const RopeAndStoreArgs& args, const RowInput& input) {
  const int size = args.layer.shape.head_size;
  T* latent = static_cast<T*>(args.latents) + std::int64_t{blockIdx.x} * size;
  normalize(latent + 2 * args.rotations.num_frequencies, args.key_norm);
  rotate(latent, args.rotations, input.position);
  const CachedHead slot = slot_of(args, input, 0);
  if (args.layer.is_fp8) return store_fp8(latent, latent, size, slot);
  for (int at = own_lane() * pack_size; at < size; at += warp_lanes * pack_size) {
    const Pack pack = load_pack(latent + at);
    store_pack(storable_key(pack, pack), reinterpret_cast<T*>(slot.key) + at);
  }
}

/// A warp for each query head and each KV head of each row.
template <class T>
__global__ void rope_and_store(RopeAndStoreArgs args) {
  const AttentionShape& shape = args.layer.shape;
  const int head = static_cast<int>(blockIdx.y) * warps + thread_index() / warp_lanes;
  const int kv_head = head - shape.num_heads;
  if (kv_head >= shape.num_kv_heads) return;
  const RowInput input = args.inputs[blockIdx.x];
  T* elements = static_cast<T*>(args.qkv) + qkv_offset(args.layer, blockIdx.x, head);
  if (kv_head < 0) {
    prepare_query(args, elements, input.position);
  } else if (shape.kind == KvKind::own) {
    store_key_and_value(args, elements, input, kv_head);
  } else if (shape.kind == KvKind::latent) {
    store_latent<T>(args, input);
  }
}

/// A thread has the same bytes of every block, so a copy may read what an earlier one wrote.
__global__ void copy_blocks(CopyBlocksArgs args) {
  const std::int64_t byte = (std::int64_t{blockIdx.x} * threads + threadIdx.x) * sizeof(uint4);
  if (byte >= args.block_bytes) return;
  std::byte* start = args.cache + byte;
  for (int i = 0; i < args.num_copies; ++i) {
    const BlockCopy copy = args.copies[i];
    store_bits(load_bits(start + copy.from * args.block_bytes), start + copy.to * args.block_bytes);
  }
}

}  // namespace

void enqueue(const RopeAndStoreArgs& args, cudaStream_t stream) {
  const int heads = args.layer.shape.num_heads + args.layer.shape.num_kv_heads;
  with_element(args.layer.dtype, [&]<class T>(T) {
    launch(rope_and_store<T>, {dim3(args.rows, divide_up(heads, warps)), threads}, args, stream);
  });
}

void enqueue(const CopyBlocksArgs& args, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(divide_up(args.block_bytes, threads * sizeof(uint4)));
  launch(copy_blocks, {dim3(blocks), threads}, args, stream);
}

}  // namespace troupe::cuda
