// The collective of CPU ranks, which are threads of one process and so share memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/waiters.hpp"

namespace troupe::cpu {

class RankGroup {
 public:
  explicit RankGroup(int size) : buffers_(size) {}

  int size() const { return static_cast<int>(buffers_.size()); }

  /// Every rank calls it, each on its own thread, and gets the same bits: the sum in rank order.
  void all_reduce(int rank, const Rows& rows);
  /// Makes every all-reduce throw, those that are waiting included.
  void abandon();

 private:
  void wait_for_all();

  std::vector<Rows> buffers_;
  std::atomic<int> num_arrived_ = 0;
  std::atomic<std::uint64_t> num_meetings_ = 0;
  std::atomic<bool> is_abandoned_ = false;
  Waiters waiters_;
};

}  // namespace troupe::cpu
