#include "core/kv/state_group.hpp"

#include <algorithm>
#include <utility>

#include "core/support/arithmetic.hpp"

namespace troupe {

StateGroup::StateGroup(const CacheGroup& group, int first_column, const SchedulerConfig& config)
    : block_size_(config.block_size),
      interval_(round_up(config.snapshot_interval, config.block_size)),
      caches_prefixes_(config.enable_prefix_caching),
      width_(group.width),
      first_column_(first_column) {}

int StateGroup::prompt_position(const Holding& holding) const {
  return caches_prefixes_ || holding.has_siblings ? holding.reusable_prefix(block_size_) : 0;
}

bool StateGroup::is_cached(const BlockPool& pool, TokenChain& chain, int position) const {
  for (int i = 0; i < width_; ++i) {
    if (!chain.find(pool, row_before(position), first_column_ + i)) return false;
  }
  return true;
}

int StateGroup::longest_prefix(const BlockPool& pool, TokenChain& chain, int limit) const {
  while (limit > 0 && !is_cached(pool, chain, limit)) limit -= block_size_;
  return limit;
}

void StateGroup::collect(const BlockPool& pool, TokenChain& chain, Prefix& prefix) const {
  const int row = row_before(prefix.num_positions);
  for (int i = 0; i < width_; ++i)
    prefix.snapshot.push_back(chain.find(pool, row, first_column_ + i).value());
}

void StateGroup::adopt(BlockPool& pool, Holding& holding, const Prefix& prefix, int spare_blocks,
                       std::vector<BlockCopy>& restores) const {
  SnapshotLog& log = holding.snapshots;
  log.num_decided = prefix.num_positions;
  log.branch = caches_prefixes_ && prefix.num_seen < prompt_position(holding) ? prefix.num_seen : 0;
  if (prefix.snapshot.empty()) return;
  log.used.push_back(prefix.num_positions);
  // With no room for both, the snapshot itself becomes the state.
  std::vector<bool> is_copied;
  for (const BlockId id : prefix.snapshot) {
    is_copied.push_back(pool.is_owned(id) || spare_blocks-- > 0);
    pool.share(id);
  }
  for (int i = 0; i < width_; ++i) {
    holding.table[i] = is_copied[i] ? pool.allocate() : prefix.snapshot[i];
    if (is_copied[i]) {
      restores.push_back({prefix.snapshot[i], holding.table[i]});
    } else {
      pool.withdraw(holding.table[i]);
    }
  }
}

bool StateGroup::is_saving(const Holding& holding) const {
  const SnapshotLog& log = holding.snapshots;
  return !log.in_flight.empty() || log.num_decided < prompt_position(holding);
}

bool StateGroup::promise(Holding& holding, int num_cached, int num_common) const {
  SnapshotLog& log = holding.snapshots;
  // A few tokens are computed sooner than a snapshot is waited for.
  const bool is_worth_one = caches_prefixes_ && num_common - num_cached >= interval_ / 4;
  if (is_worth_one && log.branch <= log.num_decided && num_common < prompt_position(holding))
    log.branch = num_common;
  const auto serves = [&](int position) { return position > num_cached && position <= num_common; };
  const auto will_serve = [&](int position) {
    return position > log.num_decided && serves(position);
  };
  return will_serve(log.branch) || will_serve(prompt_position(holding)) ||
         std::ranges::any_of(log.in_flight, serves, &Snapshot::position);
}

std::span<const Snapshot> StateGroup::save(BlockPool& pool, Holding& holding, int end,
                                           int& spare_blocks) const {
  SnapshotLog& log = holding.snapshots;
  const std::size_t num_before = log.in_flight.size();
  int last = std::exchange(log.num_decided, end);
  const auto take = [&](int position, bool is_rolling) {
    if (position <= last || position > end) return;
    last = position;
    if (spare_blocks < width_) return;
    if (position <= holding.chain.size() && is_cached(pool, holding.chain, position)) return;
    spare_blocks -= width_;
    Snapshot& snapshot = log.in_flight.emplace_back(Snapshot{position, is_rolling});
    for (int i = 0; i < width_; ++i) snapshot.blocks.push_back(pool.allocate());
  };
  take(log.branch, false);
  take(prompt_position(holding), false);
  if (caches_prefixes_) take(end / interval_ * interval_, true);
  return std::span(log.in_flight).subspan(num_before);
}

void StateGroup::fork(BlockPool& pool, const Holding& parent, Holding& child,
                      std::vector<BlockCopy>* copies) const {
  child.snapshots = {.num_decided = parent.chain.size(), .used = parent.snapshots.used};
  child.snapshots.used.push_back(prompt_position(parent));
  if (copies == nullptr) return;
  for (int i = 0; i < width_; ++i) {
    child.table[i] = pool.allocate();
    copies->push_back({parent.table[i], child.table[i]});
  }
}

void StateGroup::settle(BlockPool& pool, Holding& holding, int end) const {
  std::vector<Snapshot>& in_flight = holding.snapshots.in_flight;
  for (; !in_flight.empty() && in_flight.front().position <= end;
       in_flight.erase(in_flight.begin())) {
    const Snapshot& snapshot = in_flight.front();
    if (!holding.is_withdrawn && snapshot.position <= holding.chain.size())
      publish(pool, holding, snapshot);
    for (const BlockId id : snapshot.blocks) pool.release(id);
  }
}

void StateGroup::publish(BlockPool& pool, Holding& holding, const Snapshot& snapshot) const {
  SnapshotLog& log = holding.snapshots;
  forget(pool, holding.chain, log.rolling);
  log.rolling = snapshot.is_rolling ? snapshot.position : 0;
  log.used.push_back(snapshot.position);
  const int row = row_before(snapshot.position);
  for (int i = 0; i < width_; ++i) {
    holding.chain.publish(pool, row, first_column_ + i, snapshot.blocks[i]);
    pool.keep(holding.chain.root(), holding.chain.hash_of(row, first_column_ + i));
  }
}

void StateGroup::withdraw(BlockPool& pool, Holding& holding) const {
  for (const int position : holding.snapshots.used) forget(pool, holding.chain, position);
}

/// A row can be saved only once, so a rolling snapshot must fall on the last.
int StateGroup::max_drafts(const Holding& holding) const {
  const int size = holding.chain.size();
  const int most = max_segment_snapshots - 1;
  return caches_prefixes_ ? std::min(most, round_up(size, interval_) - size) : most;
}

void StateGroup::roll_back(BlockPool& pool, Holding& holding, int num_accepted) const {
  std::vector<BlockId> checkpoints = std::exchange(holding.checkpoints, {});
  if (num_accepted * width_ < std::ssize(checkpoints)) {
    std::swap_ranges(holding.table.begin(), holding.table.begin() + width_,
                     checkpoints.begin() + num_accepted * width_);
  }
  for (const BlockId id : checkpoints) pool.release(id);
  SnapshotLog& log = holding.snapshots;
  log.num_decided = holding.chain.size();
  if (log.in_flight.empty() || log.in_flight.back().position <= log.num_decided) return;
  for (const BlockId id : log.in_flight.back().blocks) pool.release(id);
  log.in_flight.pop_back();
}

void StateGroup::forget(BlockPool& pool, TokenChain& chain, int position) const {
  if (position == 0) return;
  for (int i = 0; i < width_; ++i)
    pool.forget(chain.hash_of(row_before(position), first_column_ + i));
}

}  // namespace troupe
