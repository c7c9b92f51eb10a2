// Keys and values, in a row of blocks for each `block_size` positions. A window releases the rows
// behind it. A full group is one whose window never moves.
#pragma once

#include "core/cache_groups.hpp"
#include "core/kv/group.hpp"
#include "core/scheduler_config.hpp"

namespace troupe {

class AttentionGroup final : public Group {
 public:
  AttentionGroup(const CacheGroup& group, int first_column, const SchedulerConfig& config);

  int peak(const Stretch& stretch) const override;
  double mean(double num_positions) const override;
  int num_copied(int num_positions) const override;
  int num_shared(int num_positions, int end) const override;
  void list_shared(std::span<const BlockId> table, int end,
                   std::vector<BlockId>& blocks) const override;

  int longest_prefix(const BlockPool& pool, TokenChain& chain, int limit) const override;
  void collect(const BlockPool& pool, TokenChain& chain, Prefix& prefix) const override;
  bool promise(Holding& holding, int num_cached, int num_common) const override;

  void fork(BlockPool& pool, const Holding& parent, Holding& child,
            std::vector<BlockCopy>* copies) const override;
  void settle(BlockPool& pool, Holding& holding, int end) const override;
  void withdraw(BlockPool& pool, Holding& holding) const override;

 private:
  /// The first row that this position sees.
  int first_row(int position) const;
  /// The most rows that a step of so many positions sees.
  std::int64_t rows_seen(int num_positions) const;
  int index_of(int row, int column) const { return shape_.size(row) + column; }
  bool is_cached(const BlockPool& pool, TokenChain& chain, int row) const;
  void publish(BlockPool& pool, Holding& holding, int row) const;

  TableShape shape_;
  int block_size_;
  int max_chunk_;
  bool slides_;
  int window_;
  int width_;
  int first_column_;
  int end_column_;
};

}  // namespace troupe
