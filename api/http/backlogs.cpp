#include "api/http/backlogs.hpp"

#include <utility>

#include "api/http/buffer_budget.hpp"

namespace troupe {

void Backlogs::set(Entry& entry, std::int64_t num_bytes, TimePoint since) {
  if (const auto place = std::exchange(entry.place_, std::nullopt)) {
    by_age_.erase(*place);
    total_bytes_ -= entry.num_bytes_;
  }
  if (num_bytes <= BufferShare::small_bytes) return;
  entry.place_ = by_age_.emplace(since, &entry);
  entry.num_bytes_ = num_bytes;
  total_bytes_ += num_bytes;
}

void Backlogs::trim(TimePoint now) {
  while (total_bytes_ > limit_bytes_ && now - by_age_.begin()->first > tolerated_lag) {
    Entry& oldest = *by_age_.begin()->second;
    set(oldest, 0);
    oldest.cut_off_();
  }
}

}  // namespace troupe
