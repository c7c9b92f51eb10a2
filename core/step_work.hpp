// What a step computed, and how full it left the KV cache.
#pragma once

#include <vector>

#include "core/time.hpp"

namespace troupe {

/// Every block is in exactly one of these states.
struct KvUsage {
  int used = 0;    ///< Owned by a choice.
  int cached = 0;  ///< Unowned, but still holding a prefix that can be found.
  int free = 0;

  int total() const { return used + cached + free; }
  /// The share in use, from 0 to 1. Cached blocks count as free.
  double fraction() const { return used == 0 ? 0 : static_cast<double>(used) / total(); }
};

/// The tokens that one step computed, and how long its workers took.
struct StepWork {
  int prefill_tokens = 0;
  int decode_tokens = 0;
  int recomputed_tokens = 0;
  Duration duration{};  ///< Of rank 0, which samples.
  std::vector<Duration> rank_durations;
  TimePoint start;  ///< When rank 0 began it.

  int total_tokens() const { return prefill_tokens + decode_tokens + recomputed_tokens; }
};

}  // namespace troupe
