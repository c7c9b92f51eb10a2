#include "core/admission/kv_peak.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace troupe {

bool KvPeak::fits(std::vector<KvDemand> demands, int horizon) {
  ++num_calls_;
  // Longest first: those alive at a sequence's last step are then the ones up to it, and a shared
  // block is counted with the owner that keeps it longest.
  std::ranges::sort(demands, std::greater(), &KvDemand::last_step);
  std::int64_t num_positions = 0;
  std::int64_t num_shared = 0;
  for (std::int64_t count = 1; count <= std::ssize(demands); ++count) {
    const KvDemand& demand = demands[count - 1];
    num_positions += demand.life.read_end;
    num_shared += demand.num_borrowed + count_as_held(demand);
    const int step = demand.last_step;
    if (step > horizon || (count < std::ssize(demands) && demands[count].last_step == step))
      continue;
    // Only a close call needs each sequence rounded up to whole rows, and cut to its windows.
    const int block_size = layout_.block_size();
    const std::int64_t num_rows =
        (num_positions + count * (std::int64_t{step} + block_size - 1)) / block_size;
    const std::int64_t at_most =
        num_rows * layout_.shape().row_width + count * layout_.shape().state_width;
    if (at_most - num_shared <= num_blocks_) continue;
    if (blocks_in_step(std::span(demands).first(count), step) - num_shared > num_blocks_)
      return false;
  }
  return true;
}

/// Returns how many of the blocks that it holds to its end were already counted.
int KvPeak::count_as_held(const KvDemand& demand) {
  shared_.clear();
  layout_.list_shared(demand.table, demand.life.end, shared_);
  int num_shared = 0;
  for (const BlockId id : shared_) {
    if (id >= std::ssize(held_in_call_)) held_in_call_.resize(id + 1);
    if (std::exchange(held_in_call_[id], num_calls_) == num_calls_) ++num_shared;
  }
  return num_shared;
}

std::int64_t KvPeak::blocks_in_step(std::span<const KvDemand> demands, int step) const {
  std::int64_t total = 0;
  for (const KvDemand& demand : demands) total += layout_.peak(demand.until(step));
  return total;
}

}  // namespace troupe
