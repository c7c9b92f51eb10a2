#include "core/kv/sequence.hpp"

#include <algorithm>
#include <utility>

#include "core/support/arithmetic.hpp"
#include "core/support/check.hpp"

namespace troupe {

Sequence::Sequence(std::vector<TokenId> prompt, const BlockHash& root, int block_size)
    : tokens_(std::move(prompt)), root_(root), block_size_(block_size) {}

int Sequence::blocks_missing(int num_positions) const {
  const int needed = divide_up(num_positions, block_size_);
  return std::max(0, needed - static_cast<int>(blocks_.size()));
}

std::vector<BlockId> Sequence::find_prefix(const BlockPool& pool, int max_positions) {
  std::vector<BlockId> prefix;
  for (int block = 0; block < max_positions / block_size_; ++block) {
    const auto id = pool.find(hash_of(block), tokens_of(block));
    if (!id) break;
    prefix.push_back(*id);
  }
  return prefix;
}

void Sequence::adopt(BlockPool& pool, std::vector<BlockId> prefix) {
  TROUPE_CHECK(blocks_.empty());
  for (const BlockId id : prefix) pool.share(id);
  blocks_ = std::move(prefix);
  num_published_ = static_cast<int>(blocks_.size());
}

void Sequence::grow(BlockPool& pool, int num_positions) {
  while (blocks_missing(num_positions) > 0) blocks_.push_back(pool.allocate());
}

Sequence Sequence::fork(BlockPool& pool) const {
  Sequence child = *this;
  child.blocks_.resize(size() / block_size_);
  for (const BlockId id : child.blocks_) pool.share(id);
  return child;
}

void Sequence::publish(BlockPool& pool, int num_computed) {
  if (is_withdrawn_) return;
  const int num_full = std::min(num_computed, size()) / block_size_;
  for (; num_published_ < num_full; ++num_published_) {
    pool.publish(blocks_[num_published_], hash_of(num_published_), tokens_of(num_published_));
  }
}

void Sequence::withdraw(BlockPool& pool) {
  for (const BlockId id : blocks_) pool.withdraw(id);
  is_withdrawn_ = true;
}

void Sequence::release(BlockPool& pool) {
  // Last block first, so that eviction shortens a prefix rather than cutting off its start.
  for (; !blocks_.empty(); blocks_.pop_back()) pool.release(blocks_.back());
  num_published_ = 0;
}

std::span<const TokenId> Sequence::tokens_of(int block) const {
  return tokens().subspan(block * block_size_, block_size_);
}

const BlockHash& Sequence::hash_of(int block) {
  for (int next = static_cast<int>(hashes_.size()); next <= block; ++next) {
    hashes_.push_back(chain_hash(next == 0 ? root_ : hashes_.back(), tokens_of(next)));
  }
  return hashes_[block];
}

}  // namespace troupe
