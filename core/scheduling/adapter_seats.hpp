// Which LoRA adapters the seated choices use, and which requests are deferred for want of room.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/scheduling/choice_state.hpp"

namespace troupe {

/// Others may pass a deferred request, and so keep its rivals seated. So once an adapter has lost
/// as many choices as it had when the wait began, it closes: its new requests are deferred too.
/// A request without an adapter changes nothing here.
class AdapterSeats {
 public:
  explicit AdapterSeats(int max_seats) : max_seats_(max_seats) {}

  /// Whether its adapter has a seat, or can have one.
  bool has_seat_for(const RequestState& request) const;
  /// Whether that seat is also open to it.
  bool admits(const RequestState& request) const;

  /// One of its choices takes a slot, or leaves it.
  void seat(const RequestState& request);
  void unseat(const RequestState& request);

  void defer(RequestState& request);
  /// It has ended.
  void forget(RequestState& request);
  /// All that were deferred, once a seat is free or nobody waits for one.
  std::vector<RequestState*> take_recalled();

 private:
  struct Seat {
    int num_choices = 0;
    int num_until_closed = 0;
  };

  bool is_full() const { return std::ssize(seats_) == max_seats_; }

  int max_seats_;
  std::map<std::uint64_t, Seat> seats_;  ///< By the adapter's id.
  /// For each, whether its adapter lacks a seat, rather than being closed.
  std::unordered_map<RequestState*, bool> deferred_;
  int num_seatless_ = 0;
  std::int64_t seatless_priority_ = 0;  ///< The most urgent so far.
  std::optional<std::uint64_t> closed_;
};

}  // namespace troupe
