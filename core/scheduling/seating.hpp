// Which choices hold a slot and which wait for one. Every change of stage passes through here.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "core/report.hpp"
#include "core/scheduler_config.hpp"
#include "core/scheduling/adapter_seats.hpp"
#include "core/scheduling/choice_state.hpp"
#include "core/scheduling/order.hpp"
#include "core/scheduling/running_choices.hpp"

namespace troupe {

class Seating {
 public:
  /// Slots that others give up for a request.
  struct Promise {
    RequestState* request = nullptr;
    int num_slots = 0;
  };

  /// It adds to `events` as choices take and lose slots.
  Seating(const SchedulerConfig& config, std::vector<ChoiceEvent>& events);

  Order& order() const { return *order_; }
  const RunningChoices& running() const { return running_; }
  /// They are in their parties' queues too, unless they are deferred.
  const ChoiceQueue& yielded() const { return yielded_; }
  int num_free_slots() const { return static_cast<int>(free_slots_.size()); }
  /// Those in the queues. The deferred are not.
  int num_waiting() const { return num_waiting_; }
  int num_deferred() const { return num_deferred_; }
  const AdapterSeats& adapters() const { return adapters_; }

  /// Queues all its choices.
  void add(RequestState& request, const AcceptedRequest& accepted);
  /// Takes its choices out of the queues until an adapter's seat is free, if `adapters` does not
  /// admit it. Returns whether it did.
  bool defer_if_needed(RequestState& request);
  /// Seats a waiting or yielded choice, and its followers.
  void start(ChoiceState& leader, TimePoint now);
  /// The choices that have had their first slot since the last call.
  std::vector<const ChoiceState*> take_first_starts() { return std::exchange(first_starts_, {}); }
  /// Its followers run beside it from now on.
  void fork(ChoiceState& leader);
  /// The choice with blocks that is to lose them first.
  ChoiceState& last_in_order() const;
  /// A wave that has not forked goes back as its single choices, and forms again on admission.
  void preempt(ChoiceState& leader, TimePoint now);
  /// Its choice has ended.
  void remove(ChoiceState& choice);
  /// No step names any of its choices any more.
  void retire(RequestState& request);

  /// From now on its slot counts as the asker's. `withdraw_leaver` undoes the last such call.
  void add_leaver(ChoiceState& donor, RequestState& asker);
  void withdraw_leaver();
  int num_leavers() const { return static_cast<int>(leavers_.size()); }
  /// Makes the leavers final. Followers go at once, before they can fork.
  void confirm_leavers(TimePoint now);
  /// Frees the leavers' slots, unless a step in flight names one of them.
  void release_leavers(TimePoint now);
  std::vector<Promise> take_promises() { return std::exchange(promises_, {}); }

 private:
  void enqueue(ChoiceState& choice, Stage stage);
  void dequeue(ChoiceState& choice);
  void list(ChoiceState& choice);
  void unlist(ChoiceState& choice);
  void set_deferred(RequestState& request, bool is_deferred);
  void recall_deferred();
  void seat(ChoiceState& choice, Stage stage, TimePoint now);
  void unseat(ChoiceState& choice);
  void yield(ChoiceState& choice, TimePoint now);

  std::vector<ChoiceEvent>& events_;
  std::unique_ptr<Order> order_;
  int max_small_choices_;
  RunningChoices running_;
  ChoiceQueue yielded_;
  int num_waiting_ = 0;
  int num_deferred_ = 0;
  AdapterSeats adapters_;
  std::vector<Slot> free_slots_;
  std::vector<const ChoiceState*> first_starts_;
  std::vector<ChoiceState*> leavers_;
  std::vector<Promise> promises_;
};

}  // namespace troupe
