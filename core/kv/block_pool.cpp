#include "core/kv/block_pool.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <xxhash.h>

#include "core/cache_groups.hpp"
#include "core/support/check.hpp"

namespace troupe {
namespace {

BlockHash hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed);
  return {hash.low64, hash.high64};
}

BlockId pop(std::vector<BlockId>& ids) {
  const BlockId id = ids.back();
  ids.pop_back();
  return id;
}

}  // namespace

BlockHash root_hash(std::string_view salt, std::uint64_t seed) {
  return hash_bytes(std::as_bytes(std::span(salt)), seed);
}

BlockHash chain_hash(const BlockHash& parent, std::span<const TokenId> tokens) {
  const std::array pair{parent, hash_bytes(std::as_bytes(tokens), parent.low)};
  return hash_bytes(std::as_bytes(std::span(pair)), 0);
}

BlockPool::BlockPool(int num_blocks, bool keep_unowned, double sample_share)
    : num_blocks_(num_blocks), keep_unowned_(keep_unowned), residency_(sample_share) {}

KvUsage BlockPool::usage() const {
  const auto num_untouched = num_blocks_ - std::ssize(blocks_);
  return {.used = num_used_,
          .cached = static_cast<int>(cached_.size()),
          .free = static_cast<int>(std::ssize(warm_) + std::ssize(cold_) + num_untouched)};
}

int BlockPool::count_owned(std::span<const BlockId> table) const {
  return static_cast<int>(
      std::ranges::count_if(table, [&](BlockId id) { return id != no_block && is_owned(id); }));
}

KvShare BlockPool::share_of(std::span<const BlockId> table) const {
  KvShare total = 0;
  KvShare each = 0;
  int num_owners = 0;
  for (const BlockId id : table) {
    if (id == no_block) continue;
    // Neighbours mostly have the same owners, which saves a division.
    if (std::exchange(num_owners, blocks_[id].num_owners) != blocks_[id].num_owners)
      each = whole_block / num_owners;
    total += each;
  }
  return total;
}

std::optional<BlockId> BlockPool::find(const BlockHash& hash,
                                       std::span<const TokenId> tokens) const {
  const auto found = published_.find(hash);
  if (found == published_.end() || !std::ranges::equal(blocks_[found->second].tokens, tokens)) {
    return std::nullopt;
  }
  return found->second;
}

BlockId BlockPool::allocate() {
  TROUPE_CHECK(num_available() > 0);
  const BlockId id = take_unowned();
  blocks_[id].num_owners = 1;
  blocks_[id].is_sampled = residency_.picks();
  note(id, Residency::Change::allocated);
  ++num_used_;
  return id;
}

BlockId BlockPool::take_unowned() {
  if (!warm_.empty()) return pop(warm_);
  if (!cold_.empty()) return pop(cold_);
  if (std::ssize(blocks_) < num_blocks_) {
    blocks_.emplace_back();
    return static_cast<BlockId>(blocks_.size() - 1);
  }
  const BlockId id = cached_.front();
  cached_.pop_front();
  note(id, Residency::Change::evicted);
  unpublish(id);
  return id;
}

void BlockPool::share(BlockId id) {
  Block& block = blocks_[id];
  note(id, Residency::Change::reused);
  if (block.num_owners++ > 0) {
    ++num_sharing_changes_;
    return;
  }
  TROUPE_CHECK(block.hash.has_value());
  cached_.erase(block.place);
  ++num_used_;
}

void BlockPool::release(BlockId id) {
  Block& block = blocks_[id];
  TROUPE_CHECK(block.num_owners > 0);
  if (--block.num_owners > 0) {
    ++num_sharing_changes_;
    return;
  }
  note(id, Residency::Change::released);
  --num_used_;
  if (block.hash && (keep_unowned_ || block.is_kept)) {
    block.place = cached_.insert(cached_.end(), id);
  } else {
    unpublish(id);
    warm_.push_back(id);
  }
}

bool BlockPool::publish(BlockId id, const BlockHash& hash, std::span<const TokenId> tokens) {
  Block& block = blocks_[id];
  TROUPE_CHECK(block.num_owners > 0);
  if (block.hash || !published_.try_emplace(hash, id).second) return false;
  block.hash = hash;
  block.tokens.assign(tokens.begin(), tokens.end());
  return true;
}

void BlockPool::withdraw(BlockId id) {
  TROUPE_CHECK(is_owned(id));
  unpublish(id);
}

void BlockPool::forget(const BlockHash& hash) {
  const auto found = published_.find(hash);
  if (found == published_.end()) return;
  const BlockId id = found->second;
  unpublish(id);
  if (is_owned(id)) return;
  cached_.erase(blocks_[id].place);
  warm_.push_back(id);
}

void BlockPool::keep(const BlockHash& root, const BlockHash& hash) {
  if (keep_unowned_) return;
  const auto found = published_.find(hash);
  if (found != published_.end() && !std::exchange(blocks_[found->second].is_kept, true))
    kept_[root].push_back(hash);
}

void BlockPool::drop_kept(const BlockHash& root) {
  const auto kept = kept_.extract(root);
  if (!kept) return;
  for (const BlockHash& hash : kept.mapped()) forget(hash);
}

void BlockPool::evict_all() {
  if (logged_seed_) log_.clear();
  for (const BlockId id : cached_) {
    unpublish(id);
    warm_.push_back(id);
  }
  cached_.clear();
}

void BlockPool::unpublish(BlockId id) {
  Block& block = blocks_[id];
  if (logged_seed_) log_.remove(id);
  if (block.hash) published_.erase(*block.hash);
  block.hash.reset();
  block.is_kept = false;
}

void BlockPool::note(BlockId id, Residency::Change change) {
  if (blocks_[id].is_sampled) residency_.note(id, change);
}

std::vector<BlockId> BlockPool::take_surplus(int num_kept) {
  if (std::ssize(warm_) <= num_kept) return {};
  std::vector<BlockId> surplus(warm_.begin() + num_kept, warm_.end());
  warm_.resize(num_kept);
  cold_.insert(cold_.end(), surplus.begin(), surplus.end());
  return surplus;
}

}  // namespace troupe
