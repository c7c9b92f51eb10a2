#include "core/kv/token_chain.hpp"

#include <utility>

namespace troupe {

TokenChain::TokenChain(std::vector<TokenId> tokens, const BlockHash& root, int block_size)
    : tokens_(std::move(tokens)), root_(root), block_size_(block_size) {}

BlockHash TokenChain::hash_of(int row, int column) {
  for (int next = static_cast<int>(hashes_.size()); next <= row; ++next)
    hashes_.push_back(chain_hash(next == 0 ? root_ : hashes_.back(), tokens_of(next)));
  return {hashes_[row].low + column, hashes_[row].high};
}

std::optional<BlockId> TokenChain::find(const BlockPool& pool, int row, int column) {
  return pool.find(hash_of(row, column), tokens_of(row));
}

void TokenChain::publish(BlockPool& pool, int row, int column, BlockId id) {
  pool.publish(id, hash_of(row, column), tokens_of(row));
}

std::span<const TokenId> TokenChain::tokens_of(int row) const {
  return tokens().subspan(row * block_size_, block_size_);
}

}  // namespace troupe
