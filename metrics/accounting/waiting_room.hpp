// Knows since when the choice that has waited longest has waited.
#pragma once

#include <map>
#include <optional>

#include "core/time.hpp"

namespace troupe {

class WaitingRoom {
 public:
  void enter(TimePoint since, int count = 1) { counts_[since] += count; }
  void leave(TimePoint since) {
    const auto found = counts_.find(since);
    if (--found->second == 0) counts_.erase(found);
  }
  std::optional<TimePoint> oldest() const {
    return counts_.empty() ? std::nullopt : std::optional(counts_.begin()->first);
  }

 private:
  std::map<TimePoint, int> counts_;
};

}  // namespace troupe
