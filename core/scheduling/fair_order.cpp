// The `fair` policy. A tenant's standing is the device time that it has used, plus what its slots
// are about to use, over its weight. The lowest standing is served first. Within a tenant it is
// the oldest request that holds less than its share of the tenant's slots, but a small request goes
// first while large ones hold more than half of those that the tenant has.
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "core/admission/least_share.hpp"
#include "core/scheduling/order.hpp"

namespace troupe {
namespace {

/// A slot counts as this many steps of use. It is also the most steps of credit that a tenant
/// gathers while it asks for less than its share.
constexpr double horizon_steps = 32;
/// How much one step moves the mean of recent steps.
constexpr double step_gain = 1.0 / 16;
/// A step is full once its fixed cost is a tenth of its time, so that more rows gain little.
constexpr double fixed_costs_in_full_step = 10;

struct Account : Party {
  double weight = 1;
  double used = 0;  ///< Seconds over weight, from an origin that moves with the contest.
};

Account& account_of(const ChoiceState& choice) {
  return static_cast<Account&>(*choice.request->party);
}

class FairOrder final : public Order {
 public:
  explicit FairOrder(int num_slots) : num_slots_(num_slots) {}

  Party& party_for(const AcceptedRequest& request) override {
    const auto [place, is_new] = accounts_.try_emplace(request.tenant);
    Account& account = place->second;
    account.weight = request.tenant_weight;
    if (is_new) account.used = least_standing_;
    return account;
  }

  ChoiceState* next() override {
    const Account* best = nullptr;
    for (auto& [name, account] : accounts_) {
      if (account.waiting.empty() || account.is_passed) continue;
      if (best != nullptr && place_of(*best) < place_of(account)) continue;
      account.is_stuck = first_waiting(account) == nullptr;
      if (!account.is_stuck) best = &account;
    }
    return best == nullptr ? nullptr : next_of(*best);
  }

  ChoiceState* next_of(const Party& party) const override {
    const int share = request_share(static_cast<const Account&>(party));
    const auto is_needy = [&](const RequestState& each) { return each.num_seated < share; };
    ChoiceState* needy = nullptr;
    if (2 * party.num_large_seated > party.num_seated)
      needy = first_waiting(party.small_waiting, is_needy);
    if (needy == nullptr) needy = first_waiting(party.waiting, is_needy);
    return needy != nullptr ? needy : first_waiting(party);
  }

  /// Where all fit in the slots, tenants still contend, since every row makes the step slower. So
  /// one that is ahead of the others starts only what it takes to fill the step.
  bool holds_back(const ChoiceState& next, const RunningChoices& running,
                  int num_rows) const override {
    const Account& own = account_of(next);
    double lead = 0;
    for (const auto& [name, other] : accounts_) {
      if (other.num_seated > 0) lead += other.weight * (standing(own) - standing(other));
    }
    return lead > 0 && is_full(running, num_rows);
  }

  int max_wave(const ChoiceState& next, int num_slots) const override {
    int num_others = -next.request->num_waiting;
    for (const auto& [name, account] : accounts_)
      num_others += static_cast<int>(account.waiting.size());
    const int due = request_share(account_of(next)) - next.request->num_seated;
    return std::clamp(std::max(due, num_slots - num_others), 1, num_slots);
  }

  /// Slots change hands only towards the shares that the weights give, so none goes to and fro.
  ChoiceState* find_donor(const ChoiceState& asker, const RunningChoices& running) const override {
    const Account& own = account_of(asker);
    const double per_weight = slots_per_weight();
    const bool is_short = own.num_seated < own.weight * per_weight;
    const int share = request_share(own);
    const bool takes_from_large =
        !asker.request->is_large && 2 * (own.num_large_seated - 1) >= own.num_seated;
    const auto owes = [&](const ChoiceState& choice) {
      const Account& other = account_of(choice);
      if (&other == &own) {
        const RequestState& holder = *choice.request;
        return asker.request->num_seated < share &&
               (holder.num_seated > share || (takes_from_large && holder.is_large));
      }
      return is_short && other.num_seated > other.weight * per_weight &&
             standing(own, 1) < standing(other, -1);
    };
    const auto excess = [&](const ChoiceState& choice) {
      return std::tuple(standing(account_of(choice)), choice.request->num_seated, choice.turn);
    };
    ChoiceState* donor = nullptr;
    for (ChoiceState* choice : running) {
      ChoiceState* seat = owes(*choice) ? spare_seat(*choice) : nullptr;
      if (seat != nullptr && (donor == nullptr || excess(*donor) < excess(*seat))) donor = seat;
    }
    return donor;
  }

  bool outranks(const ChoiceState& choice, const ChoiceState& other) const override {
    return standing(account_of(choice)) < standing(account_of(other));
  }

  void charge(const StepNotes& step, const CostRates& rates, Duration time) override {
    rates_ = rates;
    mean_seconds_ += (mean_seconds_ == 0 ? 1 : step_gain) * (to_seconds(time) - mean_seconds_);
    int num_seated = 0;
    for (const auto& [name, account] : accounts_) num_seated += account.num_seated;
    slot_seconds_ = horizon_steps * mean_seconds_ / std::max(num_seated, 1);
    if (accounts_.size() > 1) {  // A lone tenant is its own origin.
      const std::vector<Duration> shares = rates.divide(*step.parts, time);
      for (std::size_t next = 0; const StepEntry& entry : step.entries) {
        Account& account = account_of(*entry.choice);
        if (entry.has_segment) account.used += to_seconds(shares[next++]) / account.weight;
      }
    }
    bound_credit();
  }

 private:
  double standing(const Account& account, int more_slots = 0) const {
    return account.used + slot_seconds_ * (account.num_seated + more_slots) / account.weight;
  }

  std::pair<double, Turn> place_of(const Account& account) const {
    return {standing(account), account.waiting.begin()->first};
  }

  double busy_weight() const {
    double total = 0;
    for (const auto& [name, account] : accounts_)
      total += account.num_requests > 0 ? account.weight : 0;
    return total;
  }

  double slots_per_weight() const { return num_slots_ / busy_weight(); }

  int request_share(const Account& account) const {
    const int num_slots =
        std::max(static_cast<int>(account.weight * slots_per_weight()), account.num_seated);
    return std::max(num_slots / account.num_requests, least_request_share(num_slots));
  }

  bool is_full(const RunningChoices& running, int num_rows) const {
    double seconds = rates_.step;
    for (const ChoiceState* choice : running) {
      seconds += rates_.of(
          StepPart{.first_position = choice->num_computed, .num_rows = 1, .num_logits = 1});
    }
    seconds += rates_.row * std::max(0, num_rows - static_cast<int>(running.size()));
    return num_rows >= Pacing{}.min_tokens && seconds >= fixed_costs_in_full_step * rates_.step;
  }

  /// The lowest standing of those that wait, or the highest of all if none does.
  double contested_standing() const {
    std::optional<double> lowest;
    std::optional<double> highest;
    for (const auto& [name, account] : accounts_) {
      if (account.num_requests == 0) continue;
      const double own = standing(account);
      highest = std::max(highest.value_or(own), own);
      if (account.num_deferred > 0 || (!account.waiting.empty() && !account.is_stuck))
        lowest = std::min(lowest.value_or(own), own);
    }
    return lowest.value_or(highest.value_or(0));
  }

  /// Time that a tenant left unused is not kept for it. One that is idle is forgotten once the
  /// others have caught up with it.
  void bound_credit() {
    const double origin = contested_standing();
    least_standing_ = -horizon_steps * mean_seconds_ / busy_weight();
    for (auto next = accounts_.begin(); next != accounts_.end();) {
      Account& account = next->second;
      account.used -= origin;
      const double lack = least_standing_ - standing(account);
      account.used += std::max(lack, 0.0);
      next = account.num_requests == 0 && lack >= 0 ? accounts_.erase(next) : std::next(next);
    }
  }

  int num_slots_;
  std::map<std::string, Account> accounts_;  ///< By tenant.
  CostRates rates_;
  double mean_seconds_ = 0;     ///< Of recent steps.
  double slot_seconds_ = 1e-3;  ///< Until a step is measured, any time above 0 will do.
  double least_standing_ = 0;
};

}  // namespace

std::unique_ptr<Order> make_fair_order(int num_slots) {
  return std::make_unique<FairOrder>(num_slots);
}

}  // namespace troupe
