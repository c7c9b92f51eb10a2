#include "core/kv/attention_group.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/support/arithmetic.hpp"

namespace troupe {

AttentionGroup::AttentionGroup(const CacheGroup& group, int first_column,
                               const SchedulerConfig& config)
    : shape_(table_shape(config.cache_groups)),
      block_size_(config.block_size),
      max_chunk_(config.max_num_batched_tokens),
      slides_(group.kind == CacheGroup::Kind::window),
      // At least 2, so that every hit has a block to vouch for it.
      window_(slides_ ? std::max(group.window, 2) : std::numeric_limits<int>::max()),
      width_(group.width),
      first_column_(first_column),
      end_column_(first_column + group.width) {}

int AttentionGroup::first_row(int position) const {
  return position < window_ ? 0 : (position - window_ + 1) / block_size_;
}

std::int64_t AttentionGroup::rows_seen(int num_positions) const {
  return 1 + divide_up(std::int64_t{window_} + num_positions - 2, block_size_);
}

int AttentionGroup::peak(const Stretch& stretch) const {
  const auto rows_until = [&](std::int64_t end) {
    return divide_up(end, block_size_) - first_row(stretch.first);
  };
  if (stretch.end <= window_) return width_ * static_cast<int>(rows_until(stretch.end));
  const std::int64_t reading = std::min(rows_until(stretch.read_end), rows_seen(max_chunk_));
  const std::int64_t decoding = std::min(rows_until(stretch.end), rows_seen(1));
  return width_ * static_cast<int>(std::max(reading, decoding));
}

double AttentionGroup::mean(double num_positions) const {
  // The last row is half empty, and so is the first of a window that has moved.
  if (num_positions <= window_) return width_ * (num_positions / block_size_ + 0.5);
  return width_ * (1 + (window_ - 1.0) / block_size_);
}

int AttentionGroup::num_copied(int num_positions) const {
  return num_positions % block_size_ == 0 ? 0 : width_;
}

int AttentionGroup::num_shared(int num_positions, int end) const {
  return width_ * std::max(0, num_positions / block_size_ - first_row(end));
}

void AttentionGroup::list_shared(std::span<const BlockId> table, int end,
                                 std::vector<BlockId>& blocks) const {
  for (int row = first_row(end); shape_.size(row) < std::ssize(table); ++row) {
    for (int column = first_column_; column < end_column_; ++column)
      blocks.push_back(table[index_of(row, column)]);
  }
}

bool AttentionGroup::is_cached(const BlockPool& pool, TokenChain& chain, int row) const {
  for (int column = first_column_; column < end_column_; ++column) {
    if (!chain.find(pool, row, column)) return false;
  }
  return true;
}

int AttentionGroup::longest_prefix(const BlockPool& pool, TokenChain& chain, int limit) const {
  int longest = 0;
  int last_missing = -1;
  for (int row = 0; row < limit / block_size_ && last_missing < first_row(limit); ++row) {
    const int end = (row + 1) * block_size_;
    if (!is_cached(pool, chain, row)) last_missing = row;
    if (last_missing < first_row(end)) longest = end;
  }
  return longest;
}

void AttentionGroup::collect(const BlockPool& pool, TokenChain& chain, Prefix& prefix) const {
  for (int row = first_row(prefix.num_positions); row < prefix.num_positions / block_size_; ++row) {
    for (int column = first_column_; column < end_column_; ++column)
      prefix.table[index_of(row, column)] = chain.find(pool, row, column).value();
  }
}

bool AttentionGroup::promise(Holding& holding, int /*num_cached*/, int num_common) const {
  return first_row(num_common) >= first_row(holding.num_settled);
}

void AttentionGroup::fork(BlockPool& pool, const Holding& parent, Holding& child,
                          std::vector<BlockCopy>* copies) const {
  const int num_whole = parent.chain.size() / block_size_;
  for (int row = first_row(parent.chain.size()); shape_.size(row) < std::ssize(child.table);
       ++row) {
    for (int column = first_column_; column < end_column_; ++column) {
      const BlockId from = parent.table[index_of(row, column)];
      const BlockId own = row < num_whole ? from : pool.allocate();
      child.table[index_of(row, column)] = own;
      if (own == from) {
        pool.share(own);
      } else {
        copies->push_back({from, own});
      }
    }
  }
}

/// A row is released only now, rather than when the step is planned, so that it is published first.
void AttentionGroup::settle(BlockPool& pool, Holding& holding, int end) const {
  const int num_confirmed = std::min(end, holding.chain.size());
  for (int row = holding.num_settled / block_size_; row < num_confirmed / block_size_; ++row) {
    if (!holding.is_withdrawn) publish(pool, holding, row);
  }
  for (int row = first_row(holding.num_settled); row < first_row(num_confirmed); ++row) {
    for (int column = first_column_; column < end_column_; ++column)
      pool.release(std::exchange(holding.table[index_of(row, column)], no_block));
  }
}

void AttentionGroup::publish(BlockPool& pool, Holding& holding, int row) const {
  // The window may have left the end of the prompt by the time that a sibling starts.
  const bool is_for_siblings = slides_ && holding.has_siblings &&
                               row >= first_row(holding.reusable_prefix(block_size_)) &&
                               row < holding.prompt_size / block_size_;
  for (int column = first_column_; column < end_column_; ++column) {
    const bool is_new =
        holding.chain.publish(pool, row, column, holding.table[index_of(row, column)]);
    if (is_new && column == 0 && row < holding.prompt_size / block_size_)
      holding.num_stored += block_size_;
    if (is_for_siblings) pool.keep(holding.chain.root(), holding.chain.hash_of(row, column));
  }
}

void AttentionGroup::withdraw(BlockPool& pool, Holding& holding) const {
  for (int row = 0; row < first_row(holding.num_settled); ++row) {
    for (int column = first_column_; column < end_column_; ++column)
      pool.forget(holding.chain.hash_of(row, column));
  }
}

}  // namespace troupe
