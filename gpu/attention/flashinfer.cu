// The variants of FlashInfer's kernel that we compile: one for each head size, type and cache.
#include <algorithm>

#include "gpu/attention/flashinfer.hpp"
#include "gpu/attention/flashinfer_kernel.cuh"

namespace troupe::cuda {
namespace {

struct Compiled {
  void (*kernel)(fast::KernelArgs) = nullptr;
  int num_queries = 0;
  int shared_bytes = 0;
};

/// The library's own tiles of queries. A pass has as many keys as the registers hold, up to the
/// planner's unit of 128, but fewer where that lets two thread blocks share a multiprocessor.
template <class T, class Stored, int HeadSize>
Compiled compiled() {
  constexpr bool is_large = HeadSize == 256;
  constexpr bool has_short_passes = is_large || (HeadSize == 128 && sizeof(Stored) == 1);
  using Narrow = fast::Traits<T, Stored, HeadSize, 16, is_large ? 16 : 32>;
  using Wide = fast::Traits<T, Stored, HeadSize, is_large ? 64 : 128, has_short_passes ? 32 : 64>;
  static_assert(!Narrow::IsInvalid() && Narrow::NUM_THREADS == fast::threads);
  static_assert(!Wide::IsInvalid() && Wide::NUM_THREADS == fast::threads);
  constexpr int bytes =
      fast::log_total_bytes + std::max(sizeof(fast::Shared<Narrow>), sizeof(fast::Shared<Wide>));
  static_assert(bytes <= max_shared_bytes);
  return {fast::attend_task<Narrow, Wide>, Wide::CTA_TILE_Q, bytes};
}

template <class T, class Stored>
Compiled compiled_for(int head_size) {
  if (head_size == 64) return compiled<T, Stored, 64>();
  if (head_size == 128) return compiled<T, Stored, 128>();
  if (head_size == 256) return compiled<T, Stored, 256>();
  return {};
}

Compiled compiled_for(const PagedLayer& layer) {
  Compiled found;
  with_element(layer.dtype, [&]<class T>(T) {
    found = layer.is_fp8 ? compiled_for<T, CacheCode>(layer.shape.head_size)
                         : compiled_for<T, T>(layer.shape.head_size);
  });
  return found;
}

}  // namespace

/// A latent may be NaN where it is also a value. The library's strides have 32 bits.
bool has_flashinfer_kernel(const PagedLayer& layer) {
  const AttentionShape& shape = layer.shape;
  return shape.kind != KvKind::latent && layer.block_bytes <= UINT32_MAX &&
         shape.num_heads / shape.num_kv_heads <= compiled_for(layer).num_queries;
}

TaskCapacity prepare_flashinfer(const PagedLayer& layer) {
  const Compiled own = compiled_for(layer);
  return {own.num_queries, prepare_kernel(own.kernel, fast::threads, own.shared_bytes)};
}

void enqueue(const FlashInferArgs& args, cudaStream_t stream) {
  const PagedLayer& layer = args.attend.layer;
  const Compiled own = compiled_for(layer);
  const dim3 blocks(args.attend.num_tasks * layer.shape.num_kv_heads);
  const fast::KernelArgs kernel_args{
      args.attend, static_cast<unsigned>(layer.block_size),
      static_cast<unsigned>(layer.shape.num_heads / layer.shape.num_kv_heads)};
  launch(own.kernel, {blocks, fast::threads, own.shared_bytes}, kernel_args, stream);
}

}  // namespace troupe::cuda
