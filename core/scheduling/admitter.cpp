#include "core/scheduling/admitter.hpp"

#include <algorithm>

namespace troupe {
namespace {

/// The most requests that a step looks past.
constexpr std::size_t max_passed_requests = 64;
/// The most requests for which a step looks for a slot in vain.
constexpr int max_refused_askers = 8;
/// The forecast counts every yielded choice, so they are bounded: this many, and two for each slot.
constexpr int spare_yielded = 64;

/// The choices of its prompt that wait next in turn.
std::vector<ChoiceState*> siblings_behind(const ChoiceState& leader, int max_count) {
  const ChoiceQueue& queue = leader.request->party->waiting;
  std::vector<ChoiceState*> siblings;
  for (auto next = queue.upper_bound(leader.turn); std::ssize(siblings) < max_count; ++next) {
    if (next == queue.end() || next->second->prompt != leader.prompt) break;
    siblings.push_back(next->second);
  }
  return siblings;
}

}  // namespace

Admitter::Admitter(const SchedulerConfig& config, const CacheLayout& layout, BlockPool& pool,
                   Seating& seating)
    : config_(config), layout_(layout), pool_(pool), seating_(seating) {
  if (config.admission == AdmissionPolicy::forecast) forecast_.emplace(config, layout);
}

void Admitter::note_end(const ChoiceState& choice, FinishReason reason) {
  if (forecast_ && choice.is_prefilled)
    forecast_->note_end(choice.as_wave(), reason == FinishReason::stop);
}

Obstacle Admitter::admit(const Draft& draft) {
  if (seating_.num_leavers() > 0) return Obstacle::slots;  // Those that are free are promised.
  keep_promises(draft);
  const Obstacle obstacle = admit_in_order(draft);
  resume_yielded(draft);
  // One that is held back asks too, since a slot that changes hands makes no step longer.
  if (obstacle == Obstacle::slots) ask_for_slots(draft);
  for (RequestState* request : passed_) request->is_passed = request->party->is_passed = false;
  passed_.clear();
  return obstacle;
}

/// The asker's party gets the slots, though another may be first in order by now.
void Admitter::keep_promises(const Draft& draft) {
  const Order& order = seating_.order();
  for (const auto& [asker, num_slots] : seating_.take_promises()) {
    const int num_kept = std::max(0, seating_.num_free_slots() - num_slots);
    while (!asker->party->waiting.empty() && seating_.num_free_slots() > num_kept) {
      ChoiceState& next = *order.next_of(*asker->party);
      if (seating_.defer_if_needed(*next.request)) continue;
      const int max_wave = order.max_wave(next, seating_.num_free_slots() - num_kept);
      if (start(draft, next, max_wave) != Obstacle::none) break;
    }
  }
}

/// Unless it is deferred, only a request that waits for another prompt or for its own party's
/// blocks is overtaken, and a slot is kept for it. So however much the first in order needs, room
/// comes as the others end.
Obstacle Admitter::admit_in_order(const Draft& draft) {
  Order& order = seating_.order();
  Obstacle of_the_passed = Obstacle::none;
  while (passed_.size() <= max_passed_requests) {
    ChoiceState* next = order.next();
    if (next == nullptr) break;
    if (seating_.defer_if_needed(*next->request)) continue;
    const int num_slots = seating_.num_free_slots() - static_cast<int>(passed_.size());
    if (num_slots <= 0 || order.holds_back(*next, seating_.running(), draft.step.num_rows()))
      return Obstacle::slots;
    if (!draft.budget.has_room()) return Obstacle::tokens;
    const Obstacle obstacle = start(draft, *next, order.max_wave(*next, num_slots));
    if (obstacle == Obstacle::another_prompt) {
      pass(*next->request);
      if (of_the_passed == Obstacle::none) of_the_passed = obstacle;
    } else if (obstacle == Obstacle::kv && waits_for_own_blocks(*next, draft.budget)) {
      pass(*next->request);
      next->request->party->is_passed = next->request->party->is_stuck = true;
      of_the_passed = obstacle;
    } else if (obstacle != Obstacle::none) {
      return obstacle;
    }
  }
  return of_the_passed;
}

/// Whether other parties wait behind it, though it would not fit even if they held no blocks.
bool Admitter::waits_for_own_blocks(ChoiceState& choice, const PrefillBudget& budget) {
  const Party& party = *choice.request->party;
  if (choice.stage == Stage::running || party.num_seated == 0 ||
      seating_.num_waiting() == std::ssize(party.waiting))
    return false;
  std::int64_t num_spare = approach(choice, budget).spare_blocks;
  const auto free_blocks_of = [&](const ChoiceState& other) {
    if (other.request->party != &party)
      num_spare += layout_.blocks_for(other.length()) + other.blocks_to_fork();
  };
  for (const ChoiceState* other : seating_.running()) free_blocks_of(*other);
  for (const auto& [turn, other] : seating_.yielded()) free_blocks_of(*other);
  return num_spare < 0;
}

/// Slots that the first in order cannot use go to them, since only their ends free their blocks.
void Admitter::resume_yielded(const Draft& draft) {
  while (!seating_.yielded().empty() && seating_.num_free_slots() > std::ssize(passed_)) {
    ChoiceState& first = *seating_.yielded().begin()->second;
    if (!seating_.adapters().has_seat_for(*first.request)) return;
    if (seating_.order().holds_back(first, seating_.running(), draft.step.num_rows())) return;
    if (start(draft, first, 1) != Obstacle::none) return;
  }
}

/// The donors have their rows in this step already, so the askers start in a later one.
void Admitter::ask_for_slots(const Draft& draft) {
  Order& order = seating_.order();
  for (int num_refused = 0;
       num_refused < max_refused_askers && passed_.size() <= max_passed_requests;) {
    ChoiceState* asker = order.next();
    if (asker == nullptr) break;
    if (seating_.defer_if_needed(*asker->request)) continue;
    pass(*asker->request);
    if (order.find_donor(*asker, seating_.running()) != nullptr) {
      const Approach way = approach(*asker, draft.budget);
      if (way.obstacle == Obstacle::another_prompt) continue;
      // A budget that decoding has used up will have the donor's token.
      const bool lacks_tokens = way.obstacle == Obstacle::tokens && draft.budget.has_room();
      if (way.obstacle == Obstacle::kv || lacks_tokens || !find_donors(*asker, way)) break;
    } else {
      asker->request->party->is_passed = true;
      ++num_refused;
    }
  }
  seating_.confirm_leavers(draft.now);
}

/// Nobody knows when a donor will resume, so there must be room for it whenever that is.
bool Admitter::find_donors(ChoiceState& asker, const Approach& way) {
  Order& order = seating_.order();
  const int num_before = seating_.num_leavers();
  const int room = spare_yielded + 2 * config_.max_num_seqs -
                   static_cast<int>(seating_.yielded().size()) - num_before;
  const int max_wave = std::min(room, order.max_wave(asker, config_.max_num_seqs));
  const auto num_wanted = max_wave > 0 ? 1 + std::ssize(siblings_behind(asker, max_wave - 1)) : 0;
  int count = 0;
  for (; count < num_wanted; ++count) {
    ChoiceState* donor = order.find_donor(asker, seating_.running());
    if (donor == nullptr) break;
    seating_.add_leaver(*donor, *asker.request);
  }
  if (!forecast_) return count > 0;
  Wave wave = wave_of(asker, way);
  wave.max_delay = Wave::endless_delay;  // So that the forecast looks at every step to come.
  while (count > 0) {
    ReadingOrder reading(least_first_share(config_));
    if (forecast_->num_admissible(wave, waves_beside(&asker, reading)) > 0) break;
    for (count /= 2; seating_.num_leavers() > num_before + count;) seating_.withdraw_leaver();
  }
  return count > 0;
}

void Admitter::pass(RequestState& request) {
  request.is_passed = true;
  passed_.push_back(&request);
}

Admitter::Approach Admitter::approach(ChoiceState& choice, const PrefillBudget& budget) {
  const RunningChoices& running = seating_.running();
  Approach way;
  if (choice.stage == Stage::yielded) {
    way.num_missing = 1;
    way.spare_blocks = -StepBuilder::blocks_needed(choice, 1);
  } else {
    const PromptState& prompt = *choice.prompt;
    if (!choice.sequence)
      choice.sequence.emplace(layout_, *prompt.accepted.tokens, prompt.origin, prompt.has_siblings);
    way.prefix = choice.sequence->find_prefix(pool_, choice.max_cached_positions());
    const int num_cached = way.prefix.num_positions;
    if (awaits_another(choice, num_cached, running)) return {.obstacle = Obstacle::another_prompt};
    way.num_missing = choice.length() - num_cached;
    way.spare_blocks = pool_.count_owned(way.prefix.table) -
                       layout_.peak({num_cached, choice.length(), choice.length()});
    way.cuts_in = std::ranges::all_of(running, [&](const ChoiceState* other) {
      return !other->is_catching_up() || seating_.order().outranks(choice, *other);
    });
  }
  way.num_tokens = budget.offer(way.num_missing, way.cuts_in);
  if (choice.prompt->is_whole && way.num_tokens < way.num_missing) way.num_tokens = 0;
  way.spare_blocks += pool_.num_available() - blocks_claimed(running);
  if (way.num_tokens == 0) way.obstacle = Obstacle::tokens;
  if (way.spare_blocks < 0) way.obstacle = Obstacle::kv;
  return way;
}

/// Starts a choice, if all its tokens fit now and the forecast allows, with the siblings that fit
/// too. Says why it, or a sibling that the forecast held back, has to wait.
Obstacle Admitter::start(const Draft& draft, ChoiceState& leader, int num_slots) {
  const Approach way = approach(leader, draft.budget);
  if (way.obstacle != Obstacle::none) return way.obstacle;
  Obstacle obstacle = Obstacle::none;
  if (leader.stage != Stage::yielded) {  // The forecast has counted a yielded one all along.
    const Fit fit = form_wave(leader, way, num_slots);
    if (fit == Fit::none) return Obstacle::kv;
    if (fit == Fit::some) obstacle = Obstacle::kv;
    draft.step.adopt(leader, way.prefix, way.spare_blocks - leader.blocks_to_fork());
  }
  if (leader.is_first_sample && !leader.was_scheduled && config_.enable_prefix_caching &&
      !leader.prompt->scores) {
    draft.totals.prefix_query_tokens += leader.prompt->size();
    draft.totals.prefix_hit_tokens += leader.num_computed;
  }
  draft.budget.start(way.num_missing, way.cuts_in);
  seating_.start(leader, draft.now);
  draft.step.seat(leader);
  for (const ChoiceState* follower : leader.followers) draft.step.seat(*follower);
  draft.step.compute(leader, way.num_tokens);
  if (leader.is_prefilled) seating_.fork(leader);
  return obstacle;
}

Admitter::Fit Admitter::form_wave(ChoiceState& leader, const Approach& way, int num_slots) {
  // A sibling that draws more than one token needs a state and a row of its own at once.
  const int max_forks =
      leader.forks_compute() ? way.spare_blocks / layout_.shape().size(1) : num_slots;
  std::vector<ChoiceState*> followers =
      siblings_behind(leader, leader.is_prefilled ? 0 : std::min(num_slots - 1, max_forks));
  Wave wave = wave_of(leader, way);
  wave.num_choices += static_cast<int>(followers.size());
  int num_admitted = wave.num_choices;
  if (forecast_) {
    ReadingOrder reading(least_first_share(config_));
    const std::vector<Wave> others = waves_beside(&leader, reading);
    wave.max_delay = reading.add(way.num_missing - way.num_tokens);
    num_admitted = forecast_->num_admissible(wave, others);
  }
  if (num_admitted == 0) return Fit::none;
  followers.resize(num_admitted - 1);
  leader.followers = std::move(followers);
  return num_admitted == wave.num_choices ? Fit::all : Fit::some;
}

Wave Admitter::wave_of(const ChoiceState& leader, const Approach& way) const {
  Wave wave = leader.as_wave();
  if (leader.stage == Stage::yielded) return wave;
  wave.num_computed = way.prefix.num_positions;
  wave.table = way.prefix.table;
  if (leader.request->party->waiting.rbegin()->first.priority == wave.priority)
    wave.num_behind = seating_.num_waiting() - 1;
  return wave;
}

/// All that hold blocks, with the latest to start last. It adds the running ones to `order`.
std::vector<Wave> Admitter::waves_beside(const ChoiceState* except, ReadingOrder& order) const {
  std::vector<Wave> waves;
  waves.reserve(seating_.yielded().size() + seating_.running().size());
  for (const auto& [turn, choice] : seating_.yielded()) {
    if (choice != except) waves.emplace_back(choice->as_wave()).max_delay = Wave::endless_delay;
  }
  for (const ChoiceState* choice : seating_.running()) {
    const int delay = order.add(choice->is_catching_up() ? choice->num_to_compute() : 0);
    if (choice != except)
      waves.emplace_back(choice->as_wave()).max_delay =
          choice->is_leaving ? Wave::endless_delay : delay;
  }
  return waves;
}

bool Admitter::has_room_to_delay(const ChoiceState& reading) {
  if (!forecast_) return true;
  ReadingOrder order(least_first_share(config_));
  std::vector<Wave> others = waves_beside(&reading, order);
  for (Wave& other : others) {
    if (other.max_delay > 0) other.max_delay = Wave::endless_delay;
  }
  Wave first = reading.as_wave();
  first.max_delay = Wave::endless_delay;
  return forecast_->num_admissible(first, others) == first.num_choices;
}

/// The forecast takes all to gain one token a step, so it keeps no room for ends to coincide.
bool Admitter::has_room_to_hasten() {
  if (!forecast_) return true;
  ReadingOrder order(least_first_share(config_));
  std::vector<Wave> waves = waves_beside(nullptr, order);
  for (Wave& wave : waves) {
    wave.max_delay = Wave::endless_delay;
    wave.priority = 0;
  }
  return forecast_->num_admissible(waves.front(), std::span(waves).subspan(1)) ==
         waves.front().num_choices;
}

}  // namespace troupe
