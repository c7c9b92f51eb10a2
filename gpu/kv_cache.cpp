#include "gpu/kv_cache.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {
namespace {

/// The prefill kernel needs values that are finite, and a latent is also a key, which may be NaN.
bool is_tuned(const AttentionShape& shape) {
  return shape.kind != KvKind::latent && std::ranges::count(tuned_head_sizes, shape.head_size) > 0;
}

HeadNorm head_norm(const LoadedNorm* norm, int room) {
  if (norm == nullptr) return {};
  TROUPE_CHECK(norm->kind == NormKind::rms && !norm->bias && norm->width <= room);
  return {norm->weight.get(), norm->width, norm->epsilon};
}

}  // namespace

void KvCache::require_support(const AttentionShape& shape) {
  if (shape.head_size % pack_size != 0 || shape.head_size > max_head_size) {
    throw SetupError(
        fmt::format("the model's head size is {}, but on a GPU it must be a multiple of {} up to "
                    "{}; use --device cpu",
                    shape.head_size, pack_size, max_head_size));
  }
  TROUPE_CHECK(shape.head_size > 0 && shape.num_kv_heads > 0);
  TROUPE_CHECK(shape.num_heads > 0 && shape.num_heads % shape.num_kv_heads == 0);
  TROUPE_CHECK(shape.kind != KvKind::latent || shape.num_kv_heads == 1);
}

KvCache::KvCache(const CacheBlocks& blocks, DType dtype, const StepInputs& inputs,
                 int num_multiprocessors, Buffers& buffers, Queue& queue)
    : blocks_(blocks),
      dtype_(dtype),
      inputs_(inputs),
      num_multiprocessors_(num_multiprocessors),
      buffers_(buffers),
      queue_(queue) {
  const CacheShape& cache = blocks.shape();
  int widest = 0;
  for (const auto& [shape, place] : cache.kv_layers) {
    require_support(shape);
    TROUPE_CHECK(place.column >= 0 && place.column < cache.table.row_width);
    TROUPE_CHECK(place.offset >= 0 && place.offset % cache_alignment == 0);
    TROUPE_CHECK(place.offset + shape.kv_bytes(dtype) * cache.block_size <= cache.block_bytes);
    if (!is_tuned(shape)) continue;
    prepare_prefill(buffers.narrow_dtype(), dtype == DType::fp8, shape.head_size);
    widest = std::max(widest, shape.head_size);
  }
  partials_ = device_array<float>(decode_scratch_floats(widest, num_multiprocessors));
}

void KvCache::store(Buffer qkv, std::optional<Buffer> latents, const HeadWeights& weights,
                    int layer, int rows) {
  RopeAndStoreArgs args{.layer = paged(layer, qkv, rows), .rows = rows, .inputs = inputs_.rows()};
  const int size = args.layer.shape.head_size;
  TROUPE_CHECK(latents.has_value() == (args.layer.shape.kind == KvKind::latent));
  TROUPE_CHECK(!latents || buffers_.width(*latents) == size);
  if (const LoadedRope* rope = weights.rope) {
    TROUPE_CHECK(2 * rope->num_frequencies <= size && inputs_.max_position() < rope->max_positions);
    args.rotations = {rope->num_frequencies, rope->rotations.get(), rope->query_growth,
                      rope->query_period};
  }
  const int unnormed = latents ? 2 * args.rotations.num_frequencies : 0;
  args.query_norm = head_norm(weights.query_norm, size);
  args.key_norm = head_norm(weights.key_norm, size - unnormed);
  args.value_norm = head_norm(weights.value_norm, size);
  args.qkv = buffers_.to_update(qkv, args.layer.dtype, rows);
  if (latents) args.latents = buffers_.to_update(*latents, args.layer.dtype, rows);
  queue_.run(args);
}

void KvCache::attend(Buffer qkv, int layer, const AttentionOptions& options,
                     const LoadedVector* sinks, Buffer out, int rows) {
  AttendArgs args{paged(layer, qkv, rows), options.scale, options.window};
  const AttentionShape& shape = args.layer.shape;
  TROUPE_CHECK(buffers_.width(out) == shape.query_width());
  TROUPE_CHECK(sinks == nullptr || sinks->size == shape.num_heads);
  if (sinks != nullptr) args.sinks = sinks->values.get();
  args.qkv = buffers_.to_read(qkv, args.layer.dtype, rows);
  args.out = buffers_.to_write(out, args.layer.dtype, rows);
  if (!is_tuned(shape)) return queue_.run(GeneralAttentionArgs{args, rows, inputs_.rows()});
  const auto over = [&](SegmentList list) {
    args.num_segments = list.count;
    args.segments = list.segments;
    return args;
  };
  if (inputs_.tiles().count > 0) queue_.run(PrefillArgs{over(inputs_.tiles())}, shape.head_size);
  if (inputs_.singles().count == 0) return;
  const DecodeArgs decode{over(inputs_.singles()), num_multiprocessors_, partials_.get()};
  queue_.run(decode, decode_variant(decode));
}

PagedLayer KvCache::paged(int layer, Buffer qkv, int rows) const {
  const CacheShape& cache = blocks_.shape();
  TROUPE_CHECK(layer >= 0 && layer < std::ssize(cache.kv_layers));
  const auto& [shape, place] = cache.kv_layers[layer];
  TROUPE_CHECK(rows == inputs_.num_rows() && buffers_.width(qkv) == shape.qkv_width());
  return {.dtype = buffers_.narrow_dtype(),
          .is_fp8 = dtype_ == DType::fp8,
          .shape = shape,
          .qkv_width = shape.qkv_width(),
          .block_size = cache.block_size,
          .table_row_width = cache.table.row_width,
          .block_bytes = cache.block_bytes,
          .cache = blocks_.data() + place.offset,
          .tables = inputs_.tables() + cache.table.state_width + place.column};
}

}  // namespace troupe::cuda
