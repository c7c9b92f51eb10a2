#include "core/kv/sequence.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/support/arithmetic.hpp"
#include "core/support/check.hpp"

namespace troupe {

Sequence::Sequence(const CacheLayout& layout, const std::vector<TokenId>& prompt,
                   const ChainOrigin& origin, bool has_siblings)
    : layout_(&layout),
      holding_{.chain = TokenChain(prompt, origin, layout.block_size()),
               .prompt_size = static_cast<int>(prompt.size()),
               .has_siblings = has_siblings} {}

int Sequence::blocks_missing(int num_positions) const {
  const int needed = layout_->shape().size(divide_up(num_positions, layout_->block_size()));
  return std::max(0, needed - static_cast<int>(holding_.table.size()));
}

int Sequence::blocks_claimed(int first, int end) const {
  const auto num_held = std::ssize(holding_.table) - std::ranges::count(holding_.table, no_block);
  // What a window is about to release is of no use to the step being planned.
  return std::max(blocks_missing(first + std::min(end - first, layout_->max_chunk())),
                  layout_->peak({first, end, end}) - static_cast<int>(num_held));
}

KvShare Sequence::share(const BlockPool& pool) {
  const std::uint64_t num_changes = pool.num_sharing_changes();
  if (std::exchange(sharing_changes_seen_, num_changes) == num_changes && share_) return *share_;
  share_ = pool.share_of(holding_.table) + pool.share_of(holding_.checkpoints);
  for (const Snapshot& snapshot : holding_.snapshots.in_flight)
    *share_ += pool.share_of(snapshot.blocks);
  return *share_;
}

Prefix Sequence::find_prefix(const BlockPool& pool, int max_positions) {
  const auto groups = layout_->groups();
  const int block_size = layout_->block_size();
  int length =
      groups[0]->longest_prefix(pool, holding_.chain, max_positions / block_size * block_size);
  Prefix prefix{.num_seen = length};
  // A group that has a prefix need not have a shorter one, so they take turns until all agree.
  for (std::size_t turn = 1, num_agreed = 1; num_agreed < groups.size(); ++turn) {
    const int own = groups[turn % groups.size()]->longest_prefix(pool, holding_.chain, length);
    num_agreed = own == length ? num_agreed + 1 : 1;
    length = own;
  }
  if (length == 0) return prefix;
  prefix.num_positions = length;
  prefix.table.assign(layout_->shape().size(length / block_size), no_block);
  for (const auto& group : groups) group->collect(pool, holding_.chain, prefix);
  return prefix;
}

void Sequence::adopt(BlockPool& pool, const Prefix& prefix, int spare_blocks,
                     std::vector<BlockCopy>& restores) {
  TROUPE_CHECK(holding_.table.empty());
  share_.reset();
  holding_.table = prefix.table;
  holding_.num_settled = prefix.num_positions;
  for (const BlockId id : prefix.table) {
    if (id != no_block) pool.share(id);
  }
  for (const auto& group : layout_->groups())
    group->adopt(pool, holding_, prefix, spare_blocks, restores);
}

bool Sequence::is_saving() const {
  return std::ranges::any_of(layout_->groups(),
                             [&](const auto& group) { return group->is_saving(holding_); });
}

bool Sequence::promise_prefix(int num_cached, int num_common) {
  num_common -= num_common % layout_->block_size();
  return num_common > num_cached && std::ranges::all_of(layout_->groups(), [&](const auto& group) {
           return group->promise(holding_, num_cached, num_common);
         });
}

void Sequence::grow(BlockPool& pool, int num_positions) {
  for (int left = blocks_missing(num_positions); left > 0; --left) {
    holding_.table.push_back(pool.allocate());
    share_.reset();
  }
}

void Sequence::save(BlockPool& pool, const Segment& segment, int& spare_blocks, StepPlan& plan) {
  const int end = segment.first_position + segment.num_rows;
  for (const auto& group : layout_->groups()) {
    for (const Snapshot& snapshot : group->save(pool, holding_, end, spare_blocks)) {
      share_.reset();
      plan.snapshots.push_back(
          {.row = segment.first_row + snapshot.position - 1 - segment.first_position,
           .table_offset = static_cast<int>(plan.block_tables.size())});
      plan.block_tables.insert(plan.block_tables.end(), snapshot.blocks.begin(),
                               snapshot.blocks.end());
    }
  }
}

Sequence Sequence::fork(BlockPool& pool, std::vector<BlockCopy>* copies) const {
  const int block_size = layout_->block_size();
  const int num_rows = copies != nullptr ? divide_up(size(), block_size) : size() / block_size;
  Sequence child = *this;
  child.share_.reset();
  child.holding_.table.assign(layout_->shape().size(num_rows), no_block);
  child.holding_.num_settled = size();  // The parent publishes what they share.
  for (const auto& group : layout_->groups()) group->fork(pool, holding_, child.holding_, copies);
  return child;
}

void Sequence::settle(BlockPool& pool, int num_computed) {
  const int num_available = pool.num_available();
  for (const auto& group : layout_->groups()) group->settle(pool, holding_, num_computed);
  if (pool.num_available() != num_available) share_.reset();
  holding_.num_settled = std::min(num_computed, size());
}

void Sequence::withdraw(BlockPool& pool) {
  for (const BlockId id : holding_.table) {
    if (id != no_block) pool.withdraw(id);
  }
  for (const auto& group : layout_->groups()) group->withdraw(pool, holding_);
  holding_.is_withdrawn = true;
}

void Sequence::release(BlockPool& pool) {
  TROUPE_CHECK(holding_.snapshots.in_flight.empty());
  share_.reset();
  // Last block first, so that eviction shortens a prefix rather than cutting off its start.
  for (std::vector<BlockId>& table = holding_.table; !table.empty(); table.pop_back()) {
    if (table.back() != no_block) pool.release(table.back());
  }
}

int Sequence::max_drafts() const {
  int most = std::numeric_limits<int>::max();
  for (const auto& group : layout_->groups()) most = std::min(most, group->max_drafts(holding_));
  return most;
}

int Sequence::blocks_to_draft(int num_drafts) const {
  return blocks_missing(size() + num_drafts) + num_drafts * layout_->shape().state_width;
}

void Sequence::add_drafts(BlockPool& pool, int num_drafts, int row, StepPlan& plan) {
  grow(pool, size() + num_drafts);
  const int state_width = layout_->shape().state_width;
  if (state_width == 0) return;
  share_.reset();
  for (int draft = 0; draft < num_drafts; ++draft) {
    plan.snapshots.push_back(
        {.row = row + draft, .table_offset = static_cast<int>(plan.block_tables.size())});
    for (int i = 0; i < state_width; ++i)
      plan.block_tables.push_back(holding_.checkpoints.emplace_back(pool.allocate()));
  }
}

void Sequence::keep_drafts(BlockPool& pool, std::span<const DrawnToken> accepted) {
  for (const DrawnToken& each : accepted) append(each.token);
  share_.reset();
  for (const auto& group : layout_->groups())
    group->roll_back(pool, holding_, static_cast<int>(accepted.size()));
  const int needed = layout_->shape().size(divide_up(size(), layout_->block_size()));
  for (std::vector<BlockId>& table = holding_.table; std::ssize(table) > needed; table.pop_back())
    pool.release(table.back());
}

}  // namespace troupe
