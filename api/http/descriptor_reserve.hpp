// Keeps clients from taking the last file descriptors, which probes and the server's files need.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "core/time.hpp"

namespace troupe {

/// Where a new connection would go.
enum class Seat : std::uint8_t {
  ordinary,
  reserve,  ///< For one request, which is refused unless it is a probe or a scrape.
  none,
};

/// The kernel gives out the lowest free number, so the reserve is simply the highest numbers under
/// the limit: 32, or a quarter if that is less. Half of them are left for files.
constexpr Seat seat_of(std::int64_t descriptor, std::int64_t limit) {
  const std::int64_t reserve = limit < 128 ? limit / 4 : 32;
  if (descriptor < limit - reserve) return Seat::ordinary;
  return descriptor < limit - reserve / 2 ? Seat::reserve : Seat::none;
}

/// Under a limit on connections, where 0 is none. The reserve comes on top of it.
constexpr Seat seat_among(int num_connections, int limit) {
  if (limit == 0 || num_connections < limit) return Seat::ordinary;
  return num_connections - limit < 16 ? Seat::reserve : Seat::none;
}

/// Of the descriptor that this process would get next. `open_descriptor` is any that it has.
Seat next_seat(int open_descriptor);

/// For one thread.
class DescriptorReserve {
 public:
  /// How long a shortage lasts before the reserve is used. The kernel's backlog is first in, first
  /// out, so a probe is reached only by refusing those ahead of it, and a short burst is spared
  /// that.
  static constexpr Duration patience = std::chrono::milliseconds(750);

  /// One connection's. It must be set busy before it goes, unless the whole is not used again.
  class Entry {
   public:
    explicit Entry(std::function<void()> close) : close_(std::move(close)) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

   private:
    friend class DescriptorReserve;
    std::function<void()> close_;
    std::optional<std::multimap<TimePoint, Entry*>::iterator> place_;
  };

  /// From `closable_at` on, it may be closed to seat another client.
  void set_idle(Entry& entry, TimePoint closable_at);
  void set_busy(Entry& entry);

  /// For a client that waits to be accepted. `peek` gives the seat that is next.
  Seat make_room(const std::function<Seat()>& peek, TimePoint now);
  /// Whether a client has lately found no ordinary seat.
  bool is_short(TimePoint now) const { return short_since_ && now - last_short_ < patience; }

 private:
  std::multimap<TimePoint, Entry*> idle_;
  std::optional<TimePoint> short_since_;
  TimePoint last_short_;
};

}  // namespace troupe
