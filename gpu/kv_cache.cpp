#include "gpu/kv_cache.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/check.hpp"

namespace troupe::cuda {
namespace {

constexpr std::size_t copies_per_launch = 256;

}  // namespace

std::int64_t KvCache::block_bytes(const AttentionShape& shape, DType dtype) {
  if (std::ranges::count(head_sizes, shape.head_size) == 0) {
    throw SetupError(
        fmt::format("the model's head size is {}, but on a GPU it must be one of {}; use "
                    "--device cpu",
                    shape.head_size, fmt::join(head_sizes, ", ")));
  }
  TROUPE_CHECK(shape.block_size > 0 && shape.num_layers > 0 && shape.num_kv_heads > 0);
  TROUPE_CHECK(shape.num_heads > 0 && shape.num_heads % shape.num_kv_heads == 0);
  return 2 * size_of(dtype) * shape.num_layers * shape.num_kv_heads * shape.block_size *
         shape.head_size;
}

KvCache::KvCache(const AttentionShape& shape, DType dtype, int num_blocks, int num_multiprocessors,
                 Queue& queue)
    : shape_(shape),
      dtype_(dtype),
      num_blocks_(num_blocks),
      num_multiprocessors_(num_multiprocessors),
      queue_(queue),
      layer_bytes_(block_bytes(shape, dtype) / shape.num_layers * num_blocks),
      partials_(device_array<float>(decode_scratch_floats(shape.head_size, num_multiprocessors))),
      copies_(device_array<BlockCopy>(copies_per_launch)),
      cache_(device_array<std::byte>(layer_bytes_ * shape.num_layers)) {
  prepare_prefill(dtype, shape.head_size);
}

void KvCache::rope_and_store(const StepInputs& inputs, void* qkv, HeadNorm query_norm,
                             HeadNorm key_norm, const LoadedRope* rope, int layer) {
  RopeAndStoreArgs args{.layer = paged(layer, inputs),
                        .rows = inputs.num_rows(),
                        .query_norm = query_norm,
                        .key_norm = key_norm,
                        .inputs = inputs.rows(),
                        .qkv = qkv};
  if (rope != nullptr) {
    TROUPE_CHECK(2 * rope->num_frequencies <= shape_.head_size);
    TROUPE_CHECK(inputs.max_position() < rope->max_positions);
    args.num_frequencies = rope->num_frequencies;
    args.rotations = rope->rotations.get();
  }
  queue_.run(args);
}

void KvCache::attend(const StepInputs& inputs, const void* qkv, int layer,
                     const AttentionOptions& options, void* out) {
  const auto over = [&](SegmentList list) {
    return AttendArgs{paged(layer, inputs), options, list.count, list.segments, qkv, out};
  };
  queue_.run(PrefillArgs{over(inputs.tiles())});
  queue_.run(DecodeArgs{over(inputs.singles()), num_multiprocessors_, partials_.get()});
}

void KvCache::copy_blocks(std::span<const BlockCopy> copies) {
  for (const BlockCopy& copy : copies) {
    TROUPE_CHECK(std::min(copy.from, copy.to) >= 0 && std::max(copy.from, copy.to) < num_blocks_);
  }
  while (!copies.empty()) {
    const std::size_t count = std::min(copies.size(), copies_per_launch);
    queue_.upload(copies.first(count), copies_.get());
    queue_.run(CopyBlocksArgs{.num_layers = shape_.num_layers,
                              .num_copies = static_cast<int>(count),
                              .block_bytes = static_cast<int>(layer_bytes_ / num_blocks_),
                              .layer_bytes = layer_bytes_,
                              .copies = copies_.get(),
                              .cache = cache_.get()});
    copies = copies.subspan(count);
  }
}

PagedLayer KvCache::paged(int layer, const StepInputs& inputs) const {
  TROUPE_CHECK(layer >= 0 && layer < shape_.num_layers);
  return {dtype_, shape_, cache_.get() + layer * layer_bytes_, inputs.tables()};
}

}  // namespace troupe::cuda
