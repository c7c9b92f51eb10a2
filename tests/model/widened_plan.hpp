// Tests write plans with one block for each run of positions. This makes them fit any cache.
#pragma once

#include "core/cache_groups.hpp"
#include "core/step.hpp"
#include "core/support/arithmetic.hpp"

namespace troupe::test {

inline constexpr int block_size = 16;
/// The blocks that such a plan may name.
inline constexpr int plan_blocks = 48;

/// Each of a plan's blocks stands for a row of real ones, and for a state. A sequence's state is
/// that of its first block, and a copy of a block takes both along. A snapshot's `table_offset` is
/// the block whose state takes it.
class PlanWidener {
 public:
  explicit PlanWidener(const CacheGroups& groups) : groups_(groups), shape_(table_shape(groups)) {}

  /// For `RunnerOptions::num_blocks`.
  int rows_needed() const {
    return plan_blocks + divide_up(plan_blocks * shape_.state_width, shape_.row_width);
  }

  StepPlan operator()(const StepPlan& plan) const {
    StepPlan wide = plan;
    wide.block_tables.clear();
    for (Segment& segment : wide.segments) {
      const BlockId* blocks = &plan.block_tables.at(segment.table_offset);
      segment.table_offset = add_state(blocks[0], wide.block_tables);
      for (int row = 0; row * block_size < segment.first_position + segment.num_rows; ++row)
        add_row(blocks[row], segment.first_position - (row + 1) * block_size, wide.block_tables);
    }
    for (StateSnapshot& snapshot : wide.snapshots)
      snapshot.table_offset = add_state(snapshot.table_offset, wide.block_tables);
    wide.copies.clear();
    for (const auto [from, to] : plan.copies) {
      for (int at = 0; at < shape_.row_width; ++at)
        wide.copies.push_back({from * shape_.row_width + at, to * shape_.row_width + at});
      add_state_copy({from, to}, wide.copies);
    }
    wide.restores.clear();
    for (const BlockCopy copy : plan.restores) add_state_copy(copy, wide.restores);
    return wide;
  }

 private:
  BlockId state_block(BlockId block, int at) const {
    return plan_blocks * shape_.row_width + block * shape_.state_width + at;
  }

  /// Returns where it starts.
  int add_state(BlockId block, std::vector<BlockId>& tables) const {
    const auto start = static_cast<int>(tables.size());
    for (int at = 0; at < shape_.state_width; ++at) tables.push_back(state_block(block, at));
    return start;
  }

  void add_state_copy(BlockCopy copy, std::vector<BlockCopy>& copies) const {
    for (int at = 0; at < shape_.state_width; ++at)
      copies.push_back({state_block(copy.from, at), state_block(copy.to, at)});
  }

  /// `gap` positions lie between the row and the segment.
  void add_row(BlockId block, int gap, std::vector<BlockId>& tables) const {
    BlockId next = block * shape_.row_width;
    for (const CacheGroup& group : groups_) {
      if (group.kind == CacheGroup::Kind::state) continue;
      const bool has_left = group.kind == CacheGroup::Kind::window && gap >= group.window - 1;
      for (int at = 0; at < group.width; ++at, ++next) tables.push_back(has_left ? no_block : next);
    }
  }

  CacheGroups groups_;
  TableShape shape_;
};

}  // namespace troupe::test
