// A sequence's tokens, and the names under which the pool knows the blocks that hold them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/ids.hpp"
#include "core/kv/block_pool.hpp"

namespace troupe {

struct ChainOrigin {
  BlockHash root;
  std::uint64_t seed = 0;  ///< That the root was made with.
  RequestId request{};
};

/// A row is `block_size` tokens, and must be whole to be named here. It has a block in each column.
class TokenChain {
 public:
  TokenChain(std::vector<TokenId> tokens, const ChainOrigin& origin, int block_size);

  std::span<const TokenId> tokens() const { return tokens_; }
  int size() const { return static_cast<int>(tokens_.size()); }
  const BlockHash& root() const { return origin_.root; }
  void append(TokenId token) { tokens_.push_back(token); }

  BlockHash hash_of(int row, int column);
  std::optional<BlockId> find(const BlockPool& pool, int row, int column);
  /// See BlockPool::publish. The first column stands for the row in the pool's log.
  bool publish(BlockPool& pool, int row, int column, BlockId id);

 private:
  std::span<const TokenId> tokens_of(int row) const;

  std::vector<TokenId> tokens_;
  ChainOrigin origin_;
  int block_size_;
  std::vector<BlockHash> hashes_;  ///< Of the first rows, worked out as they are needed.
};

}  // namespace troupe
