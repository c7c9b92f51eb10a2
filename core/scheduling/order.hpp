// The scheduling policy: who starts next, who gives up a slot for it, and who goes last.
#pragma once

#include <algorithm>
#include <memory>

#include "core/accepted_request.hpp"
#include "core/scheduler_config.hpp"
#include "core/scheduling/choice_state.hpp"
#include "core/scheduling/cost_model.hpp"
#include "core/scheduling/running_choices.hpp"
#include "core/scheduling/step_builder.hpp"
#include "core/time.hpp"

namespace troupe {

/// It only decides. `Seating` keeps the queues and the counts of its parties, and no call here may
/// take longer because more choices wait.
class Order {
 public:
  virtual ~Order() = default;

  /// The party of a new request. It lasts for as long as it has requests.
  virtual Party& party_for(const AcceptedRequest& request) = 0;
  /// The first waiting choice of the request that is next, of those that were not passed.
  virtual ChoiceState* next() = 0;
  /// The same within one party.
  virtual ChoiceState* next_of(const Party& party) const = 0;
  /// Whether it should wait though a slot is free. The step has `num_rows` so far.
  virtual bool holds_back(const ChoiceState& next, const RunningChoices& running,
                          int num_rows) const = 0;
  /// How many of `num_slots` its request may take at once: at least 1.
  virtual int max_wave(const ChoiceState& next, int num_slots) const = 0;
  /// A `spare_seat` that should go to a waiting choice, or null.
  virtual ChoiceState* find_donor(const ChoiceState& asker,
                                  const RunningChoices& running) const = 0;
  /// Whether its prompt is read before the other's, and it is preempted later, whatever their ages.
  virtual bool outranks(const ChoiceState& choice, const ChoiceState& other) const = 0;
  /// A step has landed, and `rates` are fitted to it too.
  virtual void charge(const StepNotes& step, const CostRates& rates, Duration time) = 0;
};

/// By priority, and then by arrival. Under `fcfs` all priorities are 0.
std::unique_ptr<Order> make_priority_order();
std::unique_ptr<Order> make_fair_order(int num_slots);

/// The first waiting choice of the first request that was not passed and that `accepts` takes.
template <class Predicate>
ChoiceState* first_waiting(const ChoiceQueue& queue, Predicate accepts) {
  for (auto next = queue.begin(); next != queue.end();) {
    const RequestState& request = *next->second->request;
    if (!request.is_passed && accepts(request)) return next->second;
    next = queue.upper_bound(request.choices.back().turn);
  }
  return nullptr;
}

inline ChoiceState* first_waiting(const Party& party) {
  return first_waiting(party.waiting, [](const RequestState&) { return true; });
}

/// The choice that could give up a slot on behalf of a running one: its last follower, or itself if
/// it is generating and has more to come. A prompt that is being read keeps its slot.
inline ChoiceState* spare_seat(ChoiceState& running) {
  const auto follower = std::find_if(running.followers.rbegin(), running.followers.rend(),
                                     [](const ChoiceState* each) { return !each->is_leaving; });
  if (follower != running.followers.rend()) return *follower;
  const bool is_generating = running.is_prefilled && running.num_to_compute() == 1;
  return is_generating && !running.is_leaving ? &running : nullptr;
}

}  // namespace troupe
