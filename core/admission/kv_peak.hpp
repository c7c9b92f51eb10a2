// Whether the KV cache can hold a set of growing sequences until they end.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/ids.hpp"

namespace troupe {

/// A sequence that grows by a position a step, and frees its blocks after its last step.
struct KvDemand {
  int num_positions = 0;  ///< In the step being planned, which is step 0.
  int last_step = 0;
  std::span<const BlockId> blocks;  ///< Those that it has, which others may have too.
  int num_borrowed = 0;  ///< Other blocks, that are counted with a sequence that outlasts it.
};

class KvPeak {
 public:
  KvPeak(int num_blocks, int block_size) : num_blocks_(num_blocks), block_size_(block_size) {}

  /// Whether the blocks suffice in every step up to `horizon`, which is some demand's last. Use
  /// falls only when a sequence ends, so it is enough to look at each one's last step.
  bool fits(std::vector<KvDemand> demands, int horizon);

 private:
  int count_as_held(std::span<const BlockId> blocks);
  std::int64_t blocks_in_step(std::span<const KvDemand> demands, int step) const;

  int num_blocks_;
  int block_size_;
  std::uint64_t num_calls_ = 0;
  std::vector<std::uint64_t> held_in_call_;  ///< For each block, the last call that counted it.
};

}  // namespace troupe
