// A model's cache groups, and the totals of their sizes.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/cache_groups.hpp"
#include "core/kv/group.hpp"
#include "core/scheduler_config.hpp"

namespace troupe {

class CacheLayout {
 public:
  explicit CacheLayout(const SchedulerConfig& config);

  int block_size() const { return block_size_; }
  /// The most positions of one sequence in a step.
  int max_chunk() const { return max_chunk_; }
  const TableShape& shape() const { return shape_; }
  std::span<const std::unique_ptr<const Group>> groups() const { return groups_; }

  // As in Group, for all of them.
  int peak(const Stretch& stretch) const;
  double mean(double num_positions) const;
  int num_copied(int num_positions) const;
  int num_shared(int num_positions, int end) const;
  void list_shared(std::span<const BlockId> table, int end, std::vector<BlockId>& blocks) const;

  /// The blocks that a sequence of this length may need, however much of it is prompt.
  int blocks_for(int length) const { return peak({0, length, length}); }
  /// Those blocks, divided among its rows.
  double blocks_per_row(int length) const;
  /// The longest sequence, up to `limit`, that fits in `num_blocks` alone. It may be 0.
  int longest_sequence(int num_blocks, int limit) const;

 private:
  int block_size_;
  int max_chunk_;
  TableShape shape_;
  std::vector<std::unique_ptr<const Group>> groups_;
};

}  // namespace troupe
