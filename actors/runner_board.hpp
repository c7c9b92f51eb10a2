// The runners that now serve. New weights come as new runners, and a deep sleep has none.
#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "actors/engine_parts.hpp"

namespace troupe {

/// Any thread may use it. A runner itself is used by its worker alone.
class RunnerBoard {
 public:
  explicit RunnerBoard(std::vector<Ranks> replicas) : replicas_(std::move(replicas)) {}

  /// Null while there are none.
  std::shared_ptr<ModelRunner> at(int replica, int rank) const {
    const std::lock_guard lock(mutex_);
    return replicas_.empty() ? nullptr : replicas_.at(replica).at(rank);
  }

  /// Returns the old ones, which are slow to destroy.
  std::vector<Ranks> exchange(std::vector<Ranks> replicas) {
    const std::lock_guard lock(mutex_);
    return std::exchange(replicas_, std::move(replicas));
  }

  void abandon() const {
    const std::lock_guard lock(mutex_);
    for (const Ranks& ranks : replicas_) {
      for (const auto& runner : ranks) runner->abandon();
    }
  }

 private:
  mutable std::mutex mutex_;
  std::vector<Ranks> replicas_;
};

}  // namespace troupe
