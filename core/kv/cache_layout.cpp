#include "core/kv/cache_layout.hpp"

#include <algorithm>
#include <ranges>

#include "core/kv/attention_group.hpp"
#include "core/kv/state_group.hpp"
#include "core/support/arithmetic.hpp"
#include "core/support/check.hpp"

namespace troupe {

CacheLayout::CacheLayout(const SchedulerConfig& config)
    : block_size_(config.block_size),
      max_chunk_(config.max_num_batched_tokens),
      shape_(table_shape(config.cache_groups)) {
  TROUPE_CHECK(shape_.row_width > 0 && config.snapshot_interval > 0);
  for (int column = 0; const CacheGroup& group : config.cache_groups) {
    if (group.kind == CacheGroup::Kind::state) {
      TROUPE_CHECK(column == shape_.row_width);
      groups_.push_back(std::make_unique<StateGroup>(group, column, config));
    } else {
      groups_.push_back(std::make_unique<AttentionGroup>(group, column, config));
    }
    column += group.width;
  }
}

int CacheLayout::peak(const Stretch& stretch) const {
  int total = 0;
  for (const auto& group : groups_) total += group->peak(stretch);
  return total;
}

double CacheLayout::mean(double num_positions) const {
  double total = 0;
  for (const auto& group : groups_) total += group->mean(num_positions);
  return total;
}

int CacheLayout::num_copied(int num_positions) const {
  int total = 0;
  for (const auto& group : groups_) total += group->num_copied(num_positions);
  return total;
}

int CacheLayout::num_shared(int num_positions, int end) const {
  int total = 0;
  for (const auto& group : groups_) total += group->num_shared(num_positions, end);
  return total;
}

void CacheLayout::list_shared(std::span<const BlockId> table, int end,
                              std::vector<BlockId>& blocks) const {
  for (const auto& group : groups_) group->list_shared(table, end, blocks);
}

double CacheLayout::blocks_per_row(int length) const {
  return static_cast<double>(blocks_for(length)) / divide_up(length, block_size_);
}

int CacheLayout::longest_sequence(int num_blocks, int limit) const {
  const auto lengths = std::views::iota(0, limit);
  const auto fits_one_more = [&](int length) { return blocks_for(length + 1) <= num_blocks; };
  return static_cast<int>(std::ranges::partition_point(lengths, fits_one_more) - lengths.begin());
}

}  // namespace troupe
