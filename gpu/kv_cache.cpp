#include "gpu/kv_cache.hpp"

#include <algorithm>
#include <string>
#include <string_view>
#include <tuple>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "gpu/attention/comparison.hpp"
#include "gpu/attention/flashinfer.hpp"
#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {
namespace {

constexpr std::string_view attention_path = "attention";

std::string describe(const PagedLayer& layer) {
  return fmt::format("{} heads of {} with {} KV heads", layer.shape.num_heads,
                     layer.shape.head_size, layer.shape.num_kv_heads);
}

/// A column has one window, so such layers can follow the same plan.
bool are_planned_alike(const KvLayer& a, const KvLayer& b) {
  const auto traits = [](const KvLayer& layer) {
    const AttentionShape& shape = layer.shape;
    return std::tuple(layer.place.column, shape.num_heads, shape.num_kv_heads, shape.head_size,
                      shape.kind == KvKind::latent);
  };
  return traits(a) == traits(b);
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
                 const AttentionRoom& room, FastPaths& fast_paths, Buffers& buffers, Queue& queue)
    : blocks_(blocks), dtype_(dtype), inputs_(inputs), buffers_(buffers), queue_(queue) {
  const CacheShape& cache = blocks.shape();
  const auto num_layers = static_cast<int>(cache.kv_layers.size());
  for (int index = 0; index < num_layers; ++index) {
    const auto& [shape, place] = cache.kv_layers[index];
    require_support(shape);
    TROUPE_CHECK(place.column >= 0 && place.column < cache.table.row_width);
    TROUPE_CHECK(place.offset >= 0 && place.offset % cache_alignment == 0);
    TROUPE_CHECK(place.offset + shape.kv_bytes(dtype) * cache.block_size <= cache.block_bytes);
    const PagedLayer layer = paged(index);
    if (!has_flashinfer_kernel(layer)) continue;
    fast_paths.check(attention_path, describe(layer),
                     [&] { compare_attention_kernels(layer, room, queue); });
  }
  for (int index = 0; index < num_layers; ++index) {
    const KvLayer& own = cache.kv_layers[index];
    int like = 0;
    while (!are_planned_alike(cache.kv_layers[like], own)) ++like;
    if (like < index) {
      attention_of_layer_.push_back(attention_of_layer_[like]);
      continue;
    }
    const bool is_fast = fast_paths.serves(attention_path) && has_flashinfer_kernel(paged(index));
    attention_of_layer_.push_back(static_cast<int>(attention_.size()));
    attention_.emplace_back(is_fast ? AttentionKernel::flashinfer : AttentionKernel::simple,
                            paged(index), own.place.column, AttentionContext{inputs, room, queue});
  }
}

void KvCache::store(Buffer qkv, std::optional<Buffer> latents, const HeadWeights& weights,
                    int layer, int rows) {
  RopeAndStoreArgs args{.layer = paged(layer, qkv, rows), .rows = rows, .inputs = inputs_.rows()};
  const CacheShape& cache = blocks_.shape();
  args.tables = inputs_.tables() + cache.table.state_width + cache.kv_layers[layer].place.column;
  args.table_row_width = cache.table.row_width;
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
  AttendArgs args{paged(layer, qkv, rows), options.scale};
  const AttentionShape& shape = args.layer.shape;
  TROUPE_CHECK(buffers_.width(out) == shape.query_width());
  TROUPE_CHECK(sinks == nullptr || sinks->size == shape.num_heads);
  if (sinks != nullptr) args.sinks = sinks->values.get();
  args.qkv = buffers_.to_read(qkv, args.layer.dtype, rows);
  args.out = buffers_.to_write(out, args.layer.dtype, rows);
  attention_[attention_of_layer_[layer]].run(args, {options.window, options.is_bidirectional});
}

void KvCache::prepare_replay() {
  for (PlannedAttention& attention : attention_) attention.prepare_replay();
}

PagedLayer KvCache::paged(int layer, Buffer qkv, int rows) const {
  const PagedLayer found = paged(layer);
  TROUPE_CHECK(rows == inputs_.num_rows() && buffers_.width(qkv) == found.qkv_width);
  return found;
}

PagedLayer KvCache::paged(int layer) const {
  const CacheShape& cache = blocks_.shape();
  TROUPE_CHECK(layer >= 0 && layer < std::ssize(cache.kv_layers));
  const auto& [shape, place] = cache.kv_layers[layer];
  return {.dtype = buffers_.narrow_dtype(),
          .is_fp8 = dtype_ == DType::fp8,
          .shape = shape,
          .qkv_width = shape.qkv_width(),
          .block_size = cache.block_size,
          .block_bytes = cache.block_bytes,
          .cache = blocks_.data() + place.offset};
}

}  // namespace troupe::cuda
