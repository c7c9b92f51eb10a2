// The `priority` and `fcfs` policies: one queue, by priority and then by arrival.
#include "core/scheduling/order.hpp"

namespace troupe {
namespace {

class PriorityOrder final : public Order {
 public:
  Party& party_for(const AcceptedRequest&) override { return everyone_; }
  ChoiceState* next() override { return everyone_.is_passed ? nullptr : first_waiting(everyone_); }
  ChoiceState* next_of(const Party& party) const override { return first_waiting(party); }
  bool holds_back(const ChoiceState&, const RunningChoices&, int) const override { return false; }
  int max_wave(const ChoiceState&, int num_slots) const override { return num_slots; }

  ChoiceState* find_donor(const ChoiceState& asker, const RunningChoices& running) const override {
    ChoiceState* donor = nullptr;
    for (ChoiceState* choice : running) {
      ChoiceState* seat = outranks(asker, *choice) ? spare_seat(*choice) : nullptr;
      if (seat != nullptr && (donor == nullptr || donor->turn < seat->turn)) donor = seat;
    }
    return donor;
  }

  bool outranks(const ChoiceState& choice, const ChoiceState& other) const override {
    return choice.turn.priority < other.turn.priority;
  }

  void charge(const StepNotes&, const CostRates&, Duration) override {}

 private:
  Party everyone_;
};

}  // namespace

std::unique_ptr<Order> make_priority_order() {
  return std::make_unique<PriorityOrder>();
}

}  // namespace troupe
