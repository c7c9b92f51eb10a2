// The contract of a cache group: what it needs, what it has cached, and how it advances, forks and
// peaks. A group has no state of its own, and serves every sequence.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "core/kv/block_pool.hpp"
#include "core/kv/holding.hpp"
#include "core/step.hpp"

namespace troupe {

/// Part of a sequence's life. It has `first` positions, computes up to `read_end` in chunks, and
/// then up to `end` one at a time.
struct Stretch {
  int first = 0;
  int read_end = 0;
  int end = 0;
};

class Group {
 public:
  virtual ~Group() = default;

  // Sizes, in blocks.

  /// The most that a step needs it to hold. It never falls as `end` rises.
  virtual int peak(const Stretch& stretch) const = 0;
  /// What a decoding sequence of about this length holds on average.
  virtual double mean(double num_positions) const = 0;
  /// What a fork at `num_positions` allocates.
  virtual int num_copied(int num_positions) const = 0;
  /// What such a fork shares with its parent until both have `end` positions.
  virtual int num_shared(int num_positions, int end) const = 0;
  /// Adds the table's blocks that others may share, and that it still holds at `end` positions.
  virtual void list_shared(std::span<const BlockId> table, int end,
                           std::vector<BlockId>& blocks) const = 0;

  // Prefix hits. Lengths are whole rows.

  /// The longest prefix, of at most `limit` positions, from which it could go on.
  virtual int longest_prefix(const BlockPool& pool, TokenChain& chain, int limit) const = 0;
  /// Fills in its blocks of such a prefix.
  virtual void collect(const BlockPool& pool, TokenChain& chain, Prefix& prefix) const = 0;
  /// Follows the sharing of the prefix's table. Each restore's source gains an owner, which the
  /// caller releases; that takes at most `spare_blocks` beyond the group's peak.
  virtual void adopt(BlockPool& /*pool*/, Holding& /*holding*/, const Prefix& /*prefix*/,
                     int /*spare_blocks*/, std::vector<BlockCopy>& /*restores*/) const {}
  /// Whether it may yet leave a hit that others would lose all of by starting now.
  virtual bool is_saving(const Holding& /*holding*/) const { return false; }
  /// Whether it will leave a hit beyond `num_cached`, for a sequence that has its first
  /// `num_common` tokens. It arranges one if it can.
  virtual bool promise(Holding& holding, int num_cached, int num_common) const = 0;

  // Steps.

  /// Takes snapshots, out of `spare_blocks`, in the step that computes up to `end`. Returns them.
  virtual std::span<const Snapshot> save(BlockPool& /*pool*/, Holding& /*holding*/, int /*end*/,
                                         int& /*spare_blocks*/) const {
    return {};
  }
  /// Fills in its columns of a child's table. With no `copies`, the child will compute nothing.
  virtual void fork(BlockPool& pool, const Holding& parent, Holding& child,
                    std::vector<BlockCopy>* copies) const = 0;
  /// A step has landed that computed up to `end`, which may be past the confirmed tokens. Publishes
  /// what is confirmed, and releases what no later step needs.
  virtual void settle(BlockPool& pool, Holding& holding, int end) const = 0;
  /// Stops others from finding what it has released, but had computed or found.
  virtual void withdraw(BlockPool& pool, Holding& holding) const = 0;

  // Drafts, which follow the sequence's last token. Keys and values need nothing: those of a wrong
  // draft lie past the end, and are written again.

  virtual int max_drafts(const Holding& /*holding*/) const {
    return std::numeric_limits<int>::max();
  }
  /// Their step has landed, and the first `num_accepted` are in the chain.
  virtual void roll_back(BlockPool& /*pool*/, Holding& /*holding*/, int /*num_accepted*/) const {}
};

}  // namespace troupe
