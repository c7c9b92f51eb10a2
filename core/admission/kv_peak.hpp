// Whether the KV cache can hold a set of growing sequences until they end.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "core/ids.hpp"
#include "core/kv/cache_layout.hpp"

namespace troupe {

/// A sequence that grows by at most a position a step, and frees its blocks after its last step.
struct KvDemand {
  Stretch life;  ///< It may have `read_end` positions in the step being planned, which is step 0.
  int last_step = 0;
  std::span<const BlockId> table;  ///< The blocks that it has, which others may have too.
  int num_borrowed = 0;  ///< Other blocks, that are counted with a sequence that outlasts it.

  Stretch until(int step) const {
    return {life.first, life.read_end, life.read_end + std::min(step, life.end - life.read_end)};
  }
};

class KvPeak {
 public:
  /// `layout` must outlive it.
  KvPeak(int num_blocks, const CacheLayout& layout) : num_blocks_(num_blocks), layout_(layout) {}

  /// Whether the blocks suffice in every step up to `horizon`, which is some demand's last. The
  /// bound on use falls only when a sequence ends, so it is enough to look at each one's last step.
  bool fits(std::vector<KvDemand> demands, int horizon);

 private:
  int count_as_held(const KvDemand& demand);
  std::int64_t blocks_in_step(std::span<const KvDemand> demands, int step) const;

  int num_blocks_;
  const CacheLayout& layout_;
  std::vector<BlockId> shared_;  ///< Kept for its capacity.
  std::uint64_t num_calls_ = 0;
  std::vector<std::uint64_t> held_in_call_;  ///< For each block, the last call that counted it.
};

}  // namespace troupe
