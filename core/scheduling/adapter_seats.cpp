#include "core/scheduling/adapter_seats.hpp"

#include <algorithm>

namespace troupe {
namespace {

std::int64_t priority_of(const RequestState& request) {
  return request.choices.front().turn.priority;
}

/// Two loads of one name may be in use at once.
void sort_without_repeats(std::vector<std::string>& names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
}

}  // namespace

bool AdapterSeats::has_seat_for(const RequestState& request) const {
  return !request.adapter || num_taken_ < max_seats_ ||
         uses_.at(request.adapter->id).num_seated > 0;
}

bool AdapterSeats::admits(const RequestState& request) const {
  if (!request.adapter) return true;
  const bool is_closed =
      request.adapter->id == closed_ && priority_of(request) >= seatless_priority_;
  return !is_closed && has_seat_for(request);
}

void AdapterSeats::count_seated(const RequestState& request, int change) {
  if (!request.adapter) return;
  Use& use = use_of(request);
  if (use.num_seated == 0) ++num_taken_;
  use.num_seated += change;
  if (use.num_seated == 0) --num_taken_;
  if (change < 0 && num_seatless_ > 0 && --use.num_until_closed == 0 && !closed_)
    closed_ = use.adapter->id;
  note_change(use);
}

void AdapterSeats::count_waiting(const RequestState& request, int change) {
  if (!request.adapter) return;
  Use& use = use_of(request);
  use.num_waiting += change;
  note_change(use);
}

AdapterSeats::Use& AdapterSeats::use_of(const RequestState& request) {
  return uses_.try_emplace(request.adapter->id, Use{request.adapter}).first->second;
}

void AdapterSeats::note_change(const Use& use) {
  may_have_new_names_ = true;
  const std::uint64_t id = use.adapter->id;
  if (use.num_seated == 0 && use.num_waiting == 0) uses_.erase(id);
}

void AdapterSeats::defer(RequestState& request) {
  const bool is_seatless = !has_seat_for(request);
  deferred_.emplace(&request, is_seatless);
  if (!is_seatless) return;
  if (num_seatless_++ == 0) {
    seatless_priority_ = priority_of(request);
    for (auto& [id, use] : uses_) use.num_until_closed = use.num_seated;
  }
  seatless_priority_ = std::min(seatless_priority_, priority_of(request));
}

void AdapterSeats::forget(RequestState& request) {
  const auto found = deferred_.extract(&request);
  if (found && found.mapped()) --num_seatless_;
}

std::vector<RequestState*> AdapterSeats::take_recalled() {
  std::vector<RequestState*> recalled;
  if (num_seatless_ > 0 && num_taken_ == max_seats_) return recalled;
  num_seatless_ = 0;
  closed_.reset();
  if (deferred_.empty()) return recalled;
  for (const auto& [request, is_seatless] : std::exchange(deferred_, {}))
    recalled.push_back(request);
  return recalled;
}

std::optional<AdapterNames> AdapterSeats::take_names() {
  if (!std::exchange(may_have_new_names_, false)) return std::nullopt;
  AdapterNames names;
  for (const auto& [id, use] : uses_) {
    if (use.num_seated > 0) names.running.push_back(use.adapter->name);
    if (use.num_waiting > 0) names.waiting.push_back(use.adapter->name);
  }
  sort_without_repeats(names.running);
  sort_without_repeats(names.waiting);
  if (names == names_) return std::nullopt;
  return names_ = std::move(names);
}

}  // namespace troupe
