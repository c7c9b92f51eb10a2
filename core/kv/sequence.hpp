// One choice's tokens, and the blocks that hold them in every cache group.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/ids.hpp"
#include "core/kv/block_pool.hpp"
#include "core/kv/cache_layout.hpp"
#include "core/kv/holding.hpp"
#include "core/step.hpp"

namespace troupe {

class Sequence {
 public:
  /// `layout` must outlive it.
  Sequence(const CacheLayout& layout, const std::vector<TokenId>& prompt, const ChainOrigin& origin,
           bool has_siblings);

  /// The confirmed ones: a token still in flight is not here.
  std::span<const TokenId> tokens() const { return holding_.chain.tokens(); }
  int size() const { return holding_.chain.size(); }
  std::span<const BlockId> table() const { return holding_.table; }
  /// The positions of its prompt that it has added to the prefix cache.
  int num_stored() const { return holding_.num_stored; }

  /// How many blocks `grow` would allocate.
  int blocks_missing(int num_positions) const;
  /// How many more than it has it may need at once, while it computes from `first` up to `end`.
  int blocks_claimed(int first, int end) const;
  /// How many blocks `fork` would allocate for its copies.
  int blocks_to_fork() const { return layout_->num_copied(size()); }

  /// Its part of the blocks in use. They are counted again only if they may have changed.
  KvShare share(const BlockPool& pool);

  /// The longest that the pool holds, of at most `max_positions` tokens.
  Prefix find_prefix(const BlockPool& pool, int max_positions);
  /// Starts from what `find_prefix` gave. See Group::adopt.
  void adopt(BlockPool& pool, const Prefix& prefix, int spare_blocks,
             std::vector<BlockCopy>& restores);
  /// See Group::is_saving.
  bool is_saving() const;
  /// Whether one that has `num_cached` positions, and begins with the same `num_common` tokens,
  /// will find more by waiting for this one. It arranges that if it can.
  bool promise_prefix(int num_cached, int num_common);

  void append(TokenId token) { holding_.chain.append(token); }
  void grow(BlockPool& pool, int num_positions);
  /// Adds to a plan any snapshots to take in its segment, out of `spare_blocks`.
  void save(BlockPool& pool, const Segment& segment, int& spare_blocks, StepPlan& plan);
  /// A sequence of the same tokens. It shares what it can, and adds the rest to `copies`, which is
  /// null for one that will compute nothing.
  Sequence fork(BlockPool& pool, std::vector<BlockCopy>* copies) const;
  /// A step that computed up to `num_computed` has landed. See Group::settle.
  void settle(BlockPool& pool, int num_computed);
  /// For a cache that cannot be trusted: others no longer find its blocks, nor any filled later.
  void withdraw(BlockPool& pool);
  /// No step in flight may name it.
  void release(BlockPool& pool);

  // Drafts. They follow its last token, in the step that computes that.

  int max_drafts() const;
  /// How many blocks `add_drafts` would allocate.
  int blocks_to_draft(int num_drafts) const;
  /// Makes room for them. `row` is that of its last token.
  void add_drafts(BlockPool& pool, int num_drafts, int row, StepPlan& plan);
  /// Comes before `settle`. It appends these, and gives back what the other drafts took.
  void keep_drafts(BlockPool& pool, std::span<const DrawnToken> accepted);

 private:
  const CacheLayout* layout_;
  Holding holding_;
  std::optional<KvShare> share_;  ///< Unset once it has taken or released a block.
  std::uint64_t sharing_changes_seen_ = 0;
};

}  // namespace troupe
