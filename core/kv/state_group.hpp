// Recurrent state: a fixed number of blocks, advanced in place. It cannot be rewound or shared, so
// a fork copies it, and a prefix hit needs a snapshot taken at that very position.
//
// A snapshot is as large as a state, so few are taken: near the end of the prompt, where another
// prompt branches off, and a rolling one. They are cache, and are skipped when blocks are short.
//
// A step with drafts saves the state before each, and the copy before the first wrong one is kept.
#pragma once

#include "core/cache_groups.hpp"
#include "core/kv/group.hpp"
#include "core/scheduler_config.hpp"

namespace troupe {

class StateGroup final : public Group {
 public:
  StateGroup(const CacheGroup& group, int first_column, const SchedulerConfig& config);

  int peak(const Stretch& /*stretch*/) const override { return width_; }
  double mean(double /*num_positions*/) const override { return width_; }
  int num_copied(int /*num_positions*/) const override { return width_; }
  int num_shared(int /*num_positions*/, int /*end*/) const override { return 0; }
  void list_shared(std::span<const BlockId> /*table*/, int /*end*/,
                   std::vector<BlockId>& /*blocks*/) const override {}

  int longest_prefix(const BlockPool& pool, TokenChain& chain, int limit) const override;
  void collect(const BlockPool& pool, TokenChain& chain, Prefix& prefix) const override;
  void adopt(BlockPool& pool, Holding& holding, const Prefix& prefix, int spare_blocks,
             std::vector<BlockCopy>& restores) const override;
  bool is_saving(const Holding& holding) const override;
  bool promise(Holding& holding, int num_cached, int num_common) const override;

  std::span<const Snapshot> save(BlockPool& pool, Holding& holding, int end,
                                 int& spare_blocks) const override;
  void fork(BlockPool& pool, const Holding& parent, Holding& child,
            std::vector<BlockCopy>* copies) const override;
  void settle(BlockPool& pool, Holding& holding, int end) const override;
  void withdraw(BlockPool& pool, Holding& holding) const override;

  int max_drafts(const Holding& holding) const override;
  void roll_back(BlockPool& pool, Holding& holding, int num_accepted) const override;

 private:
  /// A snapshot is named after the row that it follows.
  int row_before(int position) const { return position / block_size_ - 1; }
  /// Of the snapshot near the end of the prompt, or 0 if nobody could use one.
  int prompt_position(const Holding& holding) const;
  bool is_cached(const BlockPool& pool, TokenChain& chain, int position) const;
  void publish(BlockPool& pool, Holding& holding, const Snapshot& snapshot) const;
  void forget(BlockPool& pool, TokenChain& chain, int position) const;

  int block_size_;
  int interval_;  ///< Between rolling snapshots.
  bool caches_prefixes_;
  int width_;
  int first_column_;  ///< For naming its blocks: after those of a row.
};

}  // namespace troupe
