#include "core/kv/token_chain.hpp"

#include <utility>

namespace troupe {

TokenChain::TokenChain(std::vector<TokenId> tokens, const ChainOrigin& origin, int block_size)
    : tokens_(std::move(tokens)), origin_(origin), block_size_(block_size) {}

BlockHash TokenChain::hash_of(int row, int column) {
  for (int next = static_cast<int>(hashes_.size()); next <= row; ++next)
    hashes_.push_back(chain_hash(next == 0 ? root() : hashes_.back(), tokens_of(next)));
  return {hashes_[row].low + column, hashes_[row].high};
}

std::optional<BlockId> TokenChain::find(const BlockPool& pool, int row, int column) {
  return pool.find(hash_of(row, column), tokens_of(row));
}

bool TokenChain::publish(BlockPool& pool, int row, int column, BlockId id) {
  const std::span<const TokenId> own = tokens_of(row);
  if (!pool.publish(id, hash_of(row, column), own)) return false;
  if (column == 0 && pool.logs_chains_of(origin_.seed)) {
    pool.log_stored(id, {.hash = hashes_[row].low,
                         .parent = row > 0 ? std::optional(hashes_[row - 1].low) : std::nullopt,
                         .tokens = {own.begin(), own.end()},
                         .request = origin_.request});
  }
  return true;
}

std::span<const TokenId> TokenChain::tokens_of(int row) const {
  return tokens().subspan(row * block_size_, block_size_);
}

}  // namespace troupe
