#include "core/scheduling/seating.hpp"

#include <algorithm>

#include "core/admission/least_share.hpp"

namespace troupe {
namespace {

void count_seats(RequestState& request, int change) {
  request.num_seated += change;
  request.party->num_seated += change;
  if (request.is_large) request.party->num_large_seated += change;
}

}  // namespace

Seating::Seating(const SchedulerConfig& config, std::vector<ChoiceEvent>& events)
    : events_(events),
      order_(config.policy == SchedulingPolicy::fair ? make_fair_order(config.max_num_seqs)
                                                     : make_priority_order()),
      max_small_choices_(least_request_share(config.max_num_seqs)),
      adapters_(std::max(config.max_loras, 1)) {
  for (int slot = config.max_num_seqs - 1; slot >= 0; --slot) free_slots_.push_back(Slot{slot});
}

void Seating::add(RequestState& request, const AcceptedRequest& accepted) {
  request.party = &order_->party_for(accepted);
  ++request.party->num_requests;
  request.is_large = accepted.num_choices() > max_small_choices_;
  for (ChoiceState& choice : request.choices) enqueue(choice, Stage::waiting);
}

bool Seating::defer_if_needed(RequestState& request) {
  if (adapters_.admits(request)) return false;
  adapters_.defer(request);
  set_deferred(request, true);
  return true;
}

void Seating::start(ChoiceState& leader, TimePoint now) {
  seat(leader, Stage::running, now);
  leader.place = running_.insert(running_.end(), &leader);
  for (ChoiceState* follower : leader.followers) seat(*follower, Stage::following, now);
}

void Seating::fork(ChoiceState& leader) {
  const auto after = std::next(leader.place);
  for (ChoiceState* follower : std::exchange(leader.followers, {})) {
    follower->stage = Stage::running;
    follower->place = running_.insert(after, follower);
  }
}

/// The oldest is spared for as long as there is another, so that every choice ends some time.
ChoiceState& Seating::last_in_order() const {
  std::vector<ChoiceState*> holders(running_.begin(), running_.end());
  for (const auto& [turn, choice] : yielded_) holders.push_back(choice);
  if (holders.size() > 1) holders.erase(std::ranges::min_element(holders, {}, &ChoiceState::turn));
  return **std::ranges::max_element(holders, [&](const ChoiceState* one, const ChoiceState* other) {
    if (order_->outranks(*one, *other)) return true;
    if (order_->outranks(*other, *one)) return false;
    return std::pair(one->stage == Stage::yielded, one->turn) <
           std::pair(other->stage == Stage::yielded, other->turn);
  });
}

void Seating::preempt(ChoiceState& leader, TimePoint now) {
  std::vector<ChoiceState*> wave = std::exchange(leader.followers, {});
  wave.insert(wave.begin(), &leader);
  for (ChoiceState* choice : wave) {
    remove(*choice);
    enqueue(*choice, Stage::waiting);
    events_.push_back({choice->id, now, event::Preempted{}});
  }
}

void Seating::remove(ChoiceState& choice) {
  if (choice.stage == Stage::waiting || choice.stage == Stage::yielded) return dequeue(choice);
  if (choice.is_leaving) std::erase(leavers_, &choice);
  unseat(choice);
}

void Seating::retire(RequestState& request) {
  --request.party->num_requests;
  std::erase_if(promises_, [&](const Promise& each) { return each.request == &request; });
  adapters_.forget(request);
  recall_deferred();
}

void Seating::add_leaver(ChoiceState& donor, RequestState& asker) {
  donor.is_leaving = true;
  leavers_.push_back(&donor);
  count_seats(*donor.request, -1);
  if (promises_.empty() || promises_.back().request != &asker) promises_.push_back({&asker});
  ++promises_.back().num_slots;
  count_seats(asker, 1);
}

void Seating::withdraw_leaver() {
  leavers_.back()->is_leaving = false;
  count_seats(*leavers_.back()->request, 1);
  leavers_.pop_back();
  count_seats(*promises_.back().request, -1);
  if (--promises_.back().num_slots == 0) promises_.pop_back();
}

void Seating::confirm_leavers(TimePoint now) {
  if (leavers_.empty()) return;
  for (const Promise& promise : promises_) count_seats(*promise.request, -promise.num_slots);
  std::erase_if(leavers_, [](const ChoiceState* each) { return each->stage == Stage::following; });
  for (ChoiceState* leader : running_) {
    std::vector<ChoiceState*>& followers = leader->followers;
    for (; !followers.empty() && followers.back()->is_leaving; followers.pop_back())
      yield(*followers.back(), now);
  }
}

void Seating::release_leavers(TimePoint now) {
  if (std::ranges::any_of(leavers_, &ChoiceState::num_steps_in_flight)) return;
  for (ChoiceState* choice : std::exchange(leavers_, {})) yield(*choice, now);
}

void Seating::enqueue(ChoiceState& choice, Stage stage) {
  choice.stage = stage;
  list(choice);
  if (stage == Stage::yielded) yielded_.emplace(choice.turn, &choice);
  ++choice.request->num_waiting;
}

void Seating::dequeue(ChoiceState& choice) {
  unlist(choice);
  if (choice.stage == Stage::yielded) yielded_.erase(choice.turn);
  --choice.request->num_waiting;
}

void Seating::list(ChoiceState& choice) {
  Party& party = *choice.request->party;
  if (choice.request->is_deferred) {
    ++party.num_deferred;
    ++num_deferred_;
    return;
  }
  party.waiting.emplace_hint(party.waiting.end(), choice.turn, &choice);
  if (!choice.request->is_large)
    party.small_waiting.emplace_hint(party.small_waiting.end(), choice.turn, &choice);
  ++num_waiting_;
}

void Seating::unlist(ChoiceState& choice) {
  Party& party = *choice.request->party;
  if (choice.request->is_deferred) {
    --party.num_deferred;
    --num_deferred_;
    return;
  }
  party.waiting.erase(choice.turn);
  if (!choice.request->is_large) party.small_waiting.erase(choice.turn);
  --num_waiting_;
}

void Seating::set_deferred(RequestState& request, bool is_deferred) {
  std::vector<ChoiceState*> waiting;
  for (ChoiceState& choice : request.choices) {
    if (choice.stage == Stage::waiting || choice.stage == Stage::yielded)
      unlist(*waiting.emplace_back(&choice));
  }
  request.is_deferred = is_deferred;
  for (ChoiceState* choice : waiting) list(*choice);
}

void Seating::recall_deferred() {
  for (RequestState* request : adapters_.take_recalled()) set_deferred(*request, false);
}

void Seating::seat(ChoiceState& choice, Stage stage, TimePoint now) {
  dequeue(choice);
  choice.stage = stage;
  choice.slot = free_slots_.back();
  free_slots_.pop_back();
  count_seats(*choice.request, 1);
  adapters_.seat(*choice.request);
  if (!std::exchange(choice.was_scheduled, true)) first_starts_.push_back(&choice);
  events_.push_back({choice.id, now, event::Scheduled{}});
}

void Seating::unseat(ChoiceState& choice) {
  if (choice.stage == Stage::running) running_.erase(choice.place);
  if (!std::exchange(choice.is_leaving, false)) count_seats(*choice.request, -1);
  free_slots_.push_back(choice.slot);
  adapters_.unseat(*choice.request);
  recall_deferred();
}

/// A follower has no blocks yet, so it waits like any other choice.
void Seating::yield(ChoiceState& choice, TimePoint now) {
  unseat(choice);
  enqueue(choice, choice.stage == Stage::following ? Stage::waiting : Stage::yielded);
  events_.push_back({choice.id, now, event::Yielded{}});
}

}  // namespace troupe
