// Runs FlashInfer's paged attention on a task of our plan.
//
// To the library each task is a batch of its own: one request, one KV head and one tile of queries,
// with our mask. It leaves its results in shared memory, and they go on as the simple kernel's do.
// The library's launcher, planner and merge are not used: they take one tile size and one chunk
// size for a whole batch, and would need another launch for shared prefixes.
#pragma once

#include <flashinfer/attention/prefill.cuh>

#include "gpu/kernels/dynamic_shared.cuh"
#include "gpu/kernels/ptx.cuh"
#include "gpu/kernels/task_tools.cuh"

namespace troupe::cuda {

/// An element of our 8-bit cache, which is not one of the library's types.
struct CacheCode {
  std::uint8_t bits;
};

}  // namespace troupe::cuda

/// Widens codes two at a time.
template <class T>
struct flashinfer::vec_cast<T, troupe::cuda::CacheCode> {
  template <std::size_t Count>
  static __device__ __forceinline__ void cast(T* to, const troupe::cuda::CacheCode* from) {
    unsigned codes[Count / 4];
    unsigned pairs[Count / 2];
    memcpy(codes, from, sizeof codes);
#pragma unroll
    for (std::size_t i = 0; i < Count / 2; ++i) {
      pairs[i] = troupe::cuda::widen_codes<T>(codes[i / 2], i % 2);
    }
    memcpy(to, pairs, sizeof pairs);
  }
};

namespace troupe::cuda::fast {

inline constexpr int warps = 4;
inline constexpr int threads = warps * warp_lanes;
/// Shared memory starts with a float for each query of the widest tile.
inline constexpr int log_total_bytes = 128 * sizeof(float);

/// The members that the library reads, under its names.
template <class T, class Stored>
struct Params {
  using DTypeQ = T;
  using DTypeKV = Stored;
  using DTypeO = float;
  using IdType = std::int32_t;

  flashinfer::paged_kv_t<Stored, IdType> paged_kv;
  flashinfer::uint_fastdiv group_size;
  T* q = nullptr;
  IdType q_stride_n = 0;
  IdType q_stride_h = 0;
  float* o = nullptr;
  float* lse = nullptr;

  // Where the one request starts, and its one tile and chunk.
  IdType* q_indptr = nullptr;
  IdType* o_indptr = nullptr;
  IdType* request_indices = nullptr;
  IdType* qo_tile_indices = nullptr;
  IdType* kv_tile_indices = nullptr;
  IdType* kv_chunk_size_ptr = nullptr;
  static constexpr bool* block_valid_mask = nullptr;
  static constexpr bool partition_kv = false;

  // The 8-bit cache's scales. Strides count words.
  std::byte* maybe_k_cache_sf = nullptr;
  std::byte* maybe_v_cache_sf = nullptr;
  unsigned k_sf_stride_page = 0;
  unsigned v_sf_stride_page = 0;
  static constexpr unsigned k_sf_stride_n = 1;
  static constexpr unsigned v_sf_stride_n = 1;
  static constexpr unsigned k_sf_stride_h = 0;
  static constexpr unsigned v_sf_stride_h = 0;

  // For the variant.
  AttentionTask task;
  float scale = 0;
};

/// The library's hooks.
struct Variant : flashinfer::AttentionVariantBase {
  template <class Params>
  __device__ Variant(const Params& params, unsigned /*request*/, std::uint8_t* /*shared*/)
      : qo_len(params.task.num_rows),
        kv_len(params.task.num_keys),
        window_left(kv_len),
        sm_scale_log2(params.scale * log2_e) {}

  // NOLINTBEGIN(readability-identifier-naming)
  template <class Params>
  __device__ bool LogitsMask(const Params& params, unsigned /*request*/, unsigned row, unsigned key,
                             unsigned /*head*/, unsigned /*kv_head*/) const {
    return is_in_sight(params.task, static_cast<int>(row), static_cast<int>(key));
  }

  /// The library's own would give zeros for a query with no weight, and hide an overflow.
  template <class Params>
  __device__ float OutputTransform(const Params& /*params*/, float sum, unsigned /*request*/,
                                   unsigned /*row*/, unsigned /*head*/, float /*greatest*/,
                                   float total, float /*scale*/) const {
    return sum * flashinfer::math::ptx_rcp(total);
  }
  // NOLINTEND(readability-identifier-naming)

  unsigned qo_len;
  unsigned kv_len;
  unsigned window_left;  ///< No less than the keys, so the library starts at the first.
  float sm_scale_log2;
};

/// A tile of `Queries`, whose warps each take `WarpKeys` keys in a pass.
template <class T, class Stored, int HeadSize, int Queries, int WarpKeys>
using Traits = flashinfer::KernelTraits<
    flashinfer::MaskMode::kCustom, Queries, flashinfer::get_num_mma_q(Queries), WarpKeys / 16,
    HeadSize / 16, HeadSize / 16, flashinfer::get_num_warps_q(Queries),
    flashinfer::get_num_warps_kv(Queries), flashinfer::PosEncodingMode::kNone, T, Stored, float,
    float, std::int32_t, Variant, false, sizeof(Stored) == 1>;

/// The library's shared memory, and what we add to it.
template <class Tile>
struct Shared : Tile::SharedStoragePaged {
  using Base = typename Tile::SharedStoragePaged;
  static constexpr bool splits_keys = Tile::NUM_WARPS_KV > 1;
  static constexpr int warp_keys = Tile::NUM_MMA_KV * 16;

  // The library copies a word for each key to where the first two point. It calls the other two
  // once those have arrived, and expects floats. Our words hold both scales, so each warp takes
  // its own apart.
  __device__ float* k_scale_smem_ptr() { return Base::k_scale_smem_ptr(); }
  __device__ float* v_scale_smem_ptr() { return Base::v_scale_smem_ptr(); }
  __device__ float* k_scale_smem_ptr(unsigned key) {
    return unpack(Base::k_scale_smem_ptr(key), 16);
  }
  __device__ float* v_scale_smem_ptr(unsigned key) {
    return unpack(Base::v_scale_smem_ptr(key), 0);
  }

  __device__ float* unpack(const float* words, int shift) {
    if constexpr (!Tile::USE_TOKEN_HEAD_SF) return nullptr;
    float* own = scales[thread_index() / warp_lanes];
    for (int key = thread_index() % warp_lanes; key < warp_keys; key += warp_lanes) {
      own[key] = __uint_as_float(__float_as_uint(words[key]) << shift & fp8::scale_mask);
    }
    __syncwarp();
    return own;
  }

  /// Warps that split the keys still read the library's memory while the first results come.
  __device__ float* results() { return splits_keys ? own_results : this->smem_o; }

  alignas(16) float own_results[splits_keys ? Tile::CTA_TILE_Q * Tile::HEAD_DIM_VO : 1];
  alignas(16) float scales[warps][Tile::USE_TOKEN_HEAD_SF ? warp_keys : 1];
};

struct KernelArgs {
  AttendArgs attend;
  flashinfer::uint_fastdiv block_size;
  flashinfer::uint_fastdiv group;
};

/// The library wants evenly spaced queries. Those of scattered rows are first copied to the slots
/// that will take their results, which the plan gives to no other thread block.
template <class T, class Stored>
__device__ __forceinline__ void place_queries(const AttendArgs& args, const TaskShare& share,
                                              Params<T, Stored>& params) {
  T* qkv = static_cast<T*>(const_cast<void*>(args.qkv));
  const int size = args.layer.shape.head_size;
  if (share.task.lists_rows == 0) {
    params.q = qkv + qkv_offset(args.layer, share.task.first_row, share.first_head);
    params.q_stride_n = args.layer.qkv_width;
    params.q_stride_h = size;
    return;
  }
  const AttentionShape& shape = args.layer.shape;
  params.q = reinterpret_cast<T*>(args.partials +
                                  out_offset(shape, share.task.first_slot, share.first_head));
  params.q_stride_n = 2 * shape.num_heads * size;
  params.q_stride_h = 2 * size;
  constexpr int lanes = 8;
  for (int query = thread_index() / lanes; query < share.num_queries(); query += threads / lanes) {
    const int row = share.row_of(args, query);
    const int head = share.head_of(query);
    T* to = reinterpret_cast<T*>(args.partials + out_offset(shape, share.slot_of(query), head));
    for (int column = thread_index() % lanes * pack_size; column < size;
         column += lanes * pack_size) {
      store_bits(load_bits(qkv + qkv_offset(args.layer, row, head) + column), to + column);
    }
  }
  __syncthreads();
}

template <class T, class Stored>
__device__ __forceinline__ void place_keys(const KernelArgs& args, const TaskShare& share,
                                           Params<T, Stored>& params) {
  const PagedLayer& layer = args.attend.layer;
  const CachedHead first = cached_head(layer, 0, share.kv_head, 0);
  auto& paged = params.paged_kv;
  paged.page_size = args.block_size;
  paged.batch_size = 1;
  paged.k_data = reinterpret_cast<Stored*>(first.key);
  paged.v_data = reinterpret_cast<Stored*>(first.value);
  paged.stride_page = static_cast<unsigned>(layer.block_bytes / sizeof(Stored));
  paged.stride_n = layer.shape.head_size;
  paged.indices = const_cast<BlockId*>(args.attend.blocks) + share.task.first_block;
  params.maybe_k_cache_sf = params.maybe_v_cache_sf = reinterpret_cast<std::byte*>(first.scales);
  params.k_sf_stride_page = params.v_sf_stride_page =
      static_cast<unsigned>(layer.block_bytes / sizeof(unsigned));
}

template <class Tile, class T, class Stored>
__device__ __forceinline__ const float* attend_tile(Params<T, Stored> params) {
  auto& shared = *reinterpret_cast<Shared<Tile>*>(dynamic_shared() + log_total_bytes);
  params.o = shared.results();
  params.lse = reinterpret_cast<float*>(dynamic_shared());
  const unsigned warp = threadIdx.x / warp_lanes;
  const dim3 thread(threadIdx.x % warp_lanes, warp % Tile::NUM_WARPS_Q, warp / Tile::NUM_WARPS_Q);
  flashinfer::BatchPrefillWithPagedKVCacheDevice<Tile, /*SAME_KV_STRIDES=*/true>(
      params, shared, thread, /*bx=*/0, /*kv_head_idx=*/0, /*num_kv_heads=*/1);
  return params.o;
}

template <class Narrow, class Wide>
__global__ void __launch_bounds__(threads, 2) attend_task(KernelArgs args) {
  const TaskShare share = own_share(args.attend, Wide::CTA_TILE_Q);
  if (share.task.num_rows == 0) return;
  Params<typename Wide::DTypeQ, typename Wide::DTypeKV> params;
  params.task = share.task;
  params.scale = args.attend.scale;
  params.group_size = args.group;
  place_queries(args.attend, share, params);
  place_keys(args, share, params);
  const auto last_key = static_cast<unsigned>(share.task.num_keys - 1);
  // The request starts at 0 in every array, and its pages end at the second entry.
  std::int32_t pages[] = {0, static_cast<std::int32_t>(last_key / args.block_size) + 1};
  params.paged_kv.indptr = params.q_indptr = params.o_indptr = pages;
  params.request_indices = params.qo_tile_indices = params.kv_tile_indices = pages;
  params.kv_chunk_size_ptr = &pages[1];
  const bool is_narrow = share.num_queries() <= static_cast<int>(Narrow::CTA_TILE_Q);
  const float* results = is_narrow ? attend_tile<Narrow>(params) : attend_tile<Wide>(params);
  // The share is read again, since the library's loop has no registers to keep it in.
  write_results<typename Wide::DTypeQ, threads>(
      args.attend, own_share(args.attend, Wide::CTA_TILE_Q), results, Wide::HEAD_DIM_VO,
      reinterpret_cast<const float*>(dynamic_shared()));
}

}  // namespace troupe::cuda::fast
