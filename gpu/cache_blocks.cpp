#include "gpu/cache_blocks.hpp"

#include <algorithm>
#include <utility>

#include "core/support/check.hpp"
#include "gpu/kernels/attention_kernels.hpp"

namespace troupe::cuda {
namespace {

constexpr std::size_t copies_per_launch = 256;

}  // namespace

CacheBlocks::CacheBlocks(CacheShape shape, int num_blocks, Queue& queue)
    : shape_(std::move(shape)),
      num_blocks_(num_blocks),
      queue_(queue),
      copies_(device_array<BlockCopy>(copies_per_launch)),
      blocks_(device_array<std::byte>(shape_.block_bytes * num_blocks)) {
  TROUPE_CHECK(shape_.block_size > 0 && shape_.block_bytes % cache_alignment == 0);
}

void CacheBlocks::copy(std::span<const BlockCopy> copies) {
  for (const BlockCopy& copy : copies) {
    TROUPE_CHECK(std::min(copy.from, copy.to) >= 0 && std::max(copy.from, copy.to) < num_blocks_);
  }
  while (!copies.empty()) {
    const std::size_t count = std::min(copies.size(), copies_per_launch);
    queue_.upload(copies.first(count), copies_.get());
    queue_.run(CopyBlocksArgs{static_cast<int>(count), shape_.block_bytes, copies_.get(), data()});
    copies = copies.subspan(count);
  }
}

}  // namespace troupe::cuda
