// The bound on the work that all grammars together may spend from their savings.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>

namespace troupe::grammar {

/// Each grammar has savings of its own, so without this a step could be stalled once for each
/// grammar in it. It is full again whenever no choice is open. Thread-safe.
class WorkReserve {
 public:
  explicit WorkReserve(std::int64_t max_work) : max_work_(max_work), work_(max_work) {}

  void open_choice() {
    const std::lock_guard lock(mutex_);
    if (num_choices_++ == 0) work_ = max_work_;
  }

  void close_choice() {
    const std::lock_guard lock(mutex_);
    --num_choices_;
  }

  std::int64_t available() const {
    const std::lock_guard lock(mutex_);
    return work_;
  }

  /// Two replicas may have spent the same work, so it stops at zero.
  void add(std::int64_t change) {
    const std::lock_guard lock(mutex_);
    work_ = std::clamp<std::int64_t>(work_ + change, 0, max_work_);
  }

 private:
  std::int64_t max_work_;
  mutable std::mutex mutex_;
  std::int64_t work_;
  int num_choices_ = 0;
};

}  // namespace troupe::grammar
