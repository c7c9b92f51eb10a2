// The work of attention's thread blocks, as the host plans it and the kernels read it.
#pragma once

#include <cstdint>

namespace troupe::cuda {

/// For rows that one task computes whole.
inline constexpr std::int32_t no_slot = -1;

/// Some rows, and a run of keys that starts at the start of a block. Each KV head has a thread
/// block of its own for it. Keys are counted from the first of the run.
struct alignas(16) AttentionTask {
  std::int32_t first_row = 0;         ///< Of the step, or in the plan's lists if `lists_rows`.
  std::int32_t num_rows = 0;          ///< 0 for a task that only pads a graph's launch.
  std::int32_t lists_rows = 0;        ///< Such a task has slots.
  std::int32_t first_slot = no_slot;  ///< Row i leaves a partial result in slot `first_slot + i`.
  std::int32_t first_block = 0;       ///< In the tables by column. The run's other blocks follow.
  std::int32_t num_keys = 0;
  /// Row i sees those of the keys from `first_seen + i` to `last_seen + i` that the run has.
  std::int32_t first_seen = 0;
  std::int32_t last_seen = 0;
};

/// A row whose result is made of partial ones.
struct RowMerge {
  std::int32_t row = 0;
  std::int32_t slots_at = 0;   ///< In the plan's lists.
  std::int32_t num_slots = 0;  ///< 0 for one that only pads a graph's launch.
};

}  // namespace troupe::cuda
