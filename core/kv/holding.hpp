// What one sequence has in the cache. Each cache group looks after its own columns of the table.
#pragma once

#include <algorithm>
#include <vector>

#include "core/ids.hpp"
#include "core/kv/token_chain.hpp"

namespace troupe {

/// A copy of a recurrent state, as it is after `position` tokens.
struct Snapshot {
  int position = 0;
  bool is_rolling = false;  ///< The sequence's next snapshot replaces it.
  std::vector<BlockId> blocks;
};

/// A sequence's snapshots. A position of 0 is none.
struct SnapshotLog {
  int num_decided = 0;  ///< Steps have been planned this far, with or without snapshots.
  int branch = 0;       ///< Where another prompt parts from this one.
  int rolling = 0;
  std::vector<int> used;            ///< Those that it published or was restored from.
  std::vector<Snapshot> in_flight;  ///< Owned until their step lands. In order.
};

struct Holding {
  /// A chat's next turn may lack this many of a prompt's last tokens, such as an opened `<think>`.
  static constexpr int unstable_tokens = 8;

  TokenChain chain;
  int prompt_size = 0;
  bool has_siblings = false;   ///< Other choices have the same prompt, and may start later.
  std::vector<BlockId> table;  ///< See TableShape. Empty while it waits.
  int num_settled = 0;         ///< Positions that were found, or whose steps have landed.
  bool is_withdrawn = false;
  SnapshotLog snapshots;
  int num_stored = 0;  ///< Positions of the prompt that it was the first to publish.
  /// While a step checks drafts: for each, the blocks of the state just before it.
  std::vector<BlockId> checkpoints;

  /// The prefix that the prompt's next user is expected to hit.
  int reusable_prefix(int block_size) const {
    return std::max(0, prompt_size - unstable_tokens) / block_size * block_size;
  }
};

/// The start of a sequence that every group has in the cache.
struct Prefix {
  int num_positions = 0;
  int num_seen = 0;               ///< The longest that the first group has, whatever the others do.
  std::vector<BlockId> table;     ///< The blocks to share, and `no_block` for all others.
  std::vector<BlockId> snapshot;  ///< The blocks to copy.
};

}  // namespace troupe
