#include "cpu/runtime/rank_group.hpp"

#include <algorithm>
#include <functional>
#include <span>
#include <stdexcept>

#include "core/support/check.hpp"

namespace troupe::cpu {

void RankGroup::all_reduce(int rank, const Rows& rows) {
  if (size() == 1) return;
  buffers_[rank] = rows;
  wait_for_all();
  for (const Rows& other : buffers_)
    TROUPE_CHECK(other.count == rows.count && other.width == rows.width);
  // Each rank sums its own cache lines of every row, and writes them to all.
  const Range lines = Range{0, divide_up(rows.width, line_floats)}.part(rank, size());
  const int first = lines.first * line_floats;
  const int count = lines.size() * line_floats;
  const auto others = std::span(buffers_).subspan(1);
  for (int row = 0; row < rows.count; ++row) {
    float* sum = buffers_[0][row] + first;
    for (const Rows& other : others)
      std::transform(sum, sum + count, other[row] + first, sum, std::plus());
    for (const Rows& other : others) std::copy_n(sum, count, other[row] + first);
  }
  wait_for_all();
}

void RankGroup::abandon() {
  is_abandoned_ = true;
  waiters_.wake();
}

void RankGroup::wait_for_all() {
  const std::uint64_t meeting = num_meetings_;
  if (!is_abandoned_ && ++num_arrived_ == size()) {
    num_arrived_ = 0;
    ++num_meetings_;
    waiters_.wake();
  }
  waiters_.wait([&] { return num_meetings_ != meeting || is_abandoned_; });
  if (num_meetings_ == meeting) throw std::runtime_error("another rank has left the group");
}

}  // namespace troupe::cpu
