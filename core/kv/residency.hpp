// Follows a sample of the blocks from allocation to eviction.
#pragma once

#include <cstdint>
#include <random>
#include <unordered_map>
#include <vector>

#include "core/ids.hpp"
#include "core/report.hpp"
#include "core/time.hpp"

namespace troupe {

/// The pool has no clock, so what it notes gets its time from the next `take_evicted`.
class Residency {
 public:
  enum class Change : std::uint8_t { allocated, reused, released, evicted };

  explicit Residency(double sample_share) : sample_share_(sample_share) {}

  /// Whether to follow the block that is being allocated.
  bool picks();
  void note(BlockId id, Change change) { changes_.push_back({id, change}); }
  std::vector<BlockStay> take_evicted(TimePoint now);

 private:
  struct History {
    TimePoint allocated;
    TimePoint released;
    std::vector<TimePoint> reuses;  ///< The last few.
  };

  double sample_share_;
  std::minstd_rand dice_;
  std::vector<std::pair<BlockId, Change>> changes_;
  std::unordered_map<BlockId, History> histories_;
};

}  // namespace troupe
