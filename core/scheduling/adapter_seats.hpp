// Which LoRA adapters the seated choices use, and which requests are deferred for want of room.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/report.hpp"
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

  void count_seated(const RequestState& request, int change);
  void count_waiting(const RequestState& request, int change);

  void defer(RequestState& request);
  /// It has ended.
  void forget(RequestState& request);
  /// All that were deferred, once a seat is free or nobody waits for one.
  std::vector<RequestState*> take_recalled();

  /// Nothing if they are as they were at the last call.
  std::optional<AdapterNames> take_names();

 private:
  struct Use {
    AdapterPtr adapter;
    int num_seated = 0;
    int num_waiting = 0;
    int num_until_closed = 0;
  };

  Use& use_of(const RequestState& request);
  void note_change(const Use& use);

  int max_seats_;
  int num_taken_ = 0;
  std::map<std::uint64_t, Use> uses_;  ///< By the adapter's id.
  /// For each, whether its adapter lacks a seat, rather than being closed.
  std::unordered_map<RequestState*, bool> deferred_;
  int num_seatless_ = 0;
  std::int64_t seatless_priority_ = 0;  ///< The most urgent so far.
  std::optional<std::uint64_t> closed_;
  bool may_have_new_names_ = false;
  AdapterNames names_;
};

}  // namespace troupe
