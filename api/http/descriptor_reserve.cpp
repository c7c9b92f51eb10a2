#include "api/http/descriptor_reserve.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

namespace troupe {

Seat next_seat(int open_descriptor) {
  const int next = fcntl(open_descriptor, F_DUPFD_CLOEXEC, 0);
  if (next < 0) return Seat::none;
  close(next);
  rlimit limit{};  // Read each time, since prlimit can change it.
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return Seat::ordinary;
  return seat_of(next, static_cast<std::int64_t>(
                           std::min<rlim_t>(limit.rlim_cur, std::numeric_limits<int>::max())));
}

void DescriptorReserve::set_idle(Entry& entry, TimePoint closable_at) {
  set_busy(entry);
  entry.place_ = idle_.emplace(closable_at, &entry);
}

void DescriptorReserve::set_busy(Entry& entry) {
  if (const auto place = std::exchange(entry.place_, std::nullopt)) idle_.erase(*place);
}

Seat DescriptorReserve::make_room(const std::function<Seat()>& peek, TimePoint now) {
  Seat seat = peek();
  if (seat == Seat::ordinary) {
    // Time alone ends no shortage, or each probe of a full server would have to wait anew.
    if (!is_short(now)) short_since_.reset();
    return seat;
  }
  const TimePoint since = short_since_.value_or(now);
  short_since_ = since;
  last_short_ = now;
  while (seat != Seat::ordinary && !idle_.empty() && idle_.begin()->first <= now) {
    Entry& entry = *idle_.begin()->second;
    set_busy(entry);
    entry.close_();
    seat = peek();
  }
  return seat == Seat::reserve && now - since < patience ? Seat::none : seat;
}

}  // namespace troupe
