#include "core/scheduling/adapter_seats.hpp"

#include <algorithm>
#include <utility>

namespace troupe {
namespace {

std::int64_t priority_of(const RequestState& request) {
  return request.choices.front().turn.priority;
}

}  // namespace

bool AdapterSeats::has_seat_for(const RequestState& request) const {
  return !request.adapter || !is_full() || seats_.contains(request.adapter->id);
}

bool AdapterSeats::admits(const RequestState& request) const {
  if (!request.adapter) return true;
  const bool is_closed =
      request.adapter->id == closed_ && priority_of(request) >= seatless_priority_;
  return !is_closed && has_seat_for(request);
}

void AdapterSeats::seat(const RequestState& request) {
  if (request.adapter) ++seats_[request.adapter->id].num_choices;
}

void AdapterSeats::unseat(const RequestState& request) {
  if (!request.adapter) return;
  const std::uint64_t id = request.adapter->id;
  Seat& seat = seats_.at(id);
  if (num_seatless_ > 0 && --seat.num_until_closed == 0 && !closed_) closed_ = id;
  if (--seat.num_choices == 0) seats_.erase(id);
}

void AdapterSeats::defer(RequestState& request) {
  const bool is_seatless = !has_seat_for(request);
  deferred_.emplace(&request, is_seatless);
  if (!is_seatless) return;
  if (num_seatless_++ == 0) {
    seatless_priority_ = priority_of(request);
    for (auto& [id, seat] : seats_) seat.num_until_closed = seat.num_choices;
  }
  seatless_priority_ = std::min(seatless_priority_, priority_of(request));
}

void AdapterSeats::forget(RequestState& request) {
  const auto found = deferred_.extract(&request);
  if (found && found.mapped()) --num_seatless_;
}

std::vector<RequestState*> AdapterSeats::take_recalled() {
  std::vector<RequestState*> recalled;
  if (num_seatless_ > 0 && is_full()) return recalled;
  num_seatless_ = 0;
  closed_.reset();
  if (deferred_.empty()) return recalled;
  for (const auto& [request, is_seatless] : std::exchange(deferred_, {}))
    recalled.push_back(request);
  return recalled;
}

}  // namespace troupe
