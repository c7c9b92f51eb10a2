// One choice's tokens, and the KV blocks that hold them.
#pragma once

#include <span>
#include <vector>

#include "core/ids.hpp"
#include "core/kv/block_pool.hpp"

namespace troupe {

class Sequence {
 public:
  Sequence(std::vector<TokenId> prompt, const BlockHash& root, int block_size);

  /// The confirmed ones: a token still in flight is not here.
  std::span<const TokenId> tokens() const { return tokens_; }
  int size() const { return static_cast<int>(tokens_.size()); }
  std::span<const BlockId> blocks() const { return blocks_; }
  /// How many more blocks it takes to hold `num_positions`.
  int blocks_missing(int num_positions) const;
  /// Whether a fork needs a block of its own.
  bool ends_in_partial_block() const { return size() % block_size_ != 0; }
  /// The full blocks in the pool that hold a prefix of at most `max_positions` tokens.
  std::vector<BlockId> find_prefix(const BlockPool& pool, int max_positions);

  void append(TokenId token) { tokens_.push_back(token); }
  /// Starts from the blocks that `find_prefix` gave.
  void adopt(BlockPool& pool, std::vector<BlockId> prefix);
  void grow(BlockPool& pool, int num_positions);
  /// A sequence of the same tokens that shares the full blocks. It has yet to grow a partial one.
  Sequence fork(BlockPool& pool) const;
  /// Lets others find the full blocks within the first `num_computed` positions.
  void publish(BlockPool& pool, int num_computed);
  /// For KV that cannot be trusted: others no longer find its blocks, nor any that it fills later.
  void withdraw(BlockPool& pool);
  void release(BlockPool& pool);

 private:
  std::span<const TokenId> tokens_of(int block) const;
  const BlockHash& hash_of(int block);

  std::vector<TokenId> tokens_;
  BlockHash root_;
  int block_size_;
  std::vector<BlockHash> hashes_;  ///< Of the first full blocks, worked out as they are needed.
  std::vector<BlockId> blocks_;
  int num_published_ = 0;
  bool is_withdrawn_ = false;
};

}  // namespace troupe
