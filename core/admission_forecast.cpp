#include "core/admission_forecast.hpp"

#include <algorithm>
#include <ranges>

#include "core/arithmetic.hpp"
#include "core/stagger.hpp"

namespace troupe {
namespace {

/// A choice is expected to end where this share of those that got as far have ended. It is low
/// since every step predicts anew, and since a small overshoot evicts only the last blocks of one
/// choice, while room kept for a long tail stands empty. tests/benchmarks/admission.cpp weighs it.
constexpr double quantile = 0.2;

/// Those that it holds when it next draws a token.
int positions_of(const ChoiceState& choice) {
  return choice.num_pending > 0 ? choice.num_computed : choice.length();
}

/// The steps that a choice will run after the one in which it draws its `next_output`th token.
int steps_left(const ChoiceState& choice, int next_output, const LengthPredictor& predictor) {
  const SamplingRules& rules = choice.prompt->rules();
  int length = choice.prompt->max_tokens();
  if (choice.prompt->may_end_early) {
    length = std::min(length, predictor.predict(std::max(next_output, rules.min_tokens), quantile));
  }
  return std::max(0, length - next_output);
}

bool runs_to_limit(const ChoiceState& choice, const LengthPredictor& predictor) {
  const SamplingRules& rules = choice.prompt->rules();
  return !choice.prompt->may_end_early ||
         predictor.predict(std::max(1, rules.min_tokens), quantile) >= choice.prompt->max_tokens();
}

}  // namespace

void AdmissionForecast::note_end(const ChoiceState& choice, bool is_whole) {
  // A length that was fixed beforehand says nothing about the others.
  if (choice.is_prefilled && choice.prompt->may_end_early)
    recent_.add({choice.num_confirmed_outputs(), is_whole});
}

int AdmissionForecast::num_admissible(const Wave& wave, const std::list<ChoiceState*>& running) {
  std::vector<Wave> rivals;
  rivals.reserve(running.size());
  for (const ChoiceState* choice : running) {
    if (choice->turn.priority > wave.leader.turn.priority) continue;
    rivals.push_back({.leader = *choice, .blocks = choice->sequence->blocks()});
  }
  const int wave_size = 1 + static_cast<int>(wave.followers.size());
  const bool is_soon = is_too_soon(wave, rivals);
  if (!is_soon && fits_at_worst(wave, rivals)) return wave_size;

  std::vector<SeenLength> lengths_so_far;
  for (const ChoiceState* choice : running) {
    if (choice->prompt->may_end_early) lengths_so_far.push_back({choice->num_confirmed_outputs()});
  }
  const LengthPredictor predictor(recent_, std::move(lengths_so_far));
  // Outputs of varied lengths spread out by themselves.
  if (is_soon && runs_to_limit(wave.leader, predictor)) return 0;

  const int num_decoding = static_cast<int>(running.size());
  std::vector<KvDemand> demands;
  for (const Wave& rival : rivals) add_demands(rival, predictor, num_decoding, demands);

  const auto fits = [&](int size) {
    if (size == 1 && rivals.empty()) return true;
    Wave part = wave;
    part.followers = wave.followers.first(size - 1);
    std::vector<KvDemand> all = demands;
    // A shortage that comes after the wave has gone is no reason to hold it back.
    const int horizon = add_demands(part, predictor, num_decoding, all);
    return peak_.fits(std::move(all), horizon);
  };
  const auto sizes = std::views::iota(1, wave_size + 1);
  return static_cast<int>(std::ranges::partition_point(sizes, fits) - sizes.begin());
}

/// With room for every `max_tokens` and nothing shared, there is nothing to predict.
bool AdmissionForecast::fits_at_worst(const Wave& wave, std::span<const Wave> rivals) const {
  const auto positions = [this](const Wave& each) {
    const PromptState& prompt = *each.leader.prompt;
    return (1 + std::ssize(each.followers)) *
           (prompt.size() + prompt.max_tokens() + config_.block_size);
  };
  auto total = positions(wave);
  for (const Wave& rival : rivals) total += positions(rival);
  return total <= std::int64_t{config_.num_blocks} * config_.block_size;
}

/// Whether the choice before started too recently, should both run to `max_tokens`. The smaller of
/// the two sets the pace, so a small one never waits long.
bool AdmissionForecast::is_too_soon(const Wave& wave, std::span<const Wave> rivals) const {
  if (rivals.empty() || wave.leader.was_scheduled) return false;
  const ChoiceState& before = rivals.back().leader;
  const PromptState& prompt = *wave.leader.prompt;
  const int num_new = prompt.size() - static_cast<int>(wave.blocks.size()) * config_.block_size;
  const int num_own = num_new / (1 + static_cast<int>(wave.followers.size()));
  const Backlog backlog{
      .num_choices = std::ssize(rivals) + 1 + wave.num_behind,
      .prompt_tokens = std::min(num_own, before.prompt->size()),
      .output_tokens = std::min(prompt.max_tokens(), before.prompt->max_tokens())};
  return positions_of(before) - before.prompt->size() < stagger_steps(backlog, config_);
}

int AdmissionForecast::add_demands(const Wave& wave, const LengthPredictor& predictor,
                                   int num_decoding, std::vector<KvDemand>& demands) const {
  const PromptState& prompt = *wave.leader.prompt;
  const int num_positions = positions_of(wave.leader);
  const int next_output = num_positions - prompt.size() + 1;
  // A long prompt takes several steps, and the others grow meanwhile.
  const int delay =
      divide_up(wave.num_tokens_left, std::max(1, config_.max_num_batched_tokens - num_decoding));
  const auto demand_of = [&](const ChoiceState& choice) {
    return KvDemand{.num_positions = num_positions,
                    .last_step = delay + steps_left(choice, next_output, predictor),
                    .num_borrowed = prompt.size() / config_.block_size};
  };
  const auto first = std::ssize(demands);
  demands.push_back(demand_of(wave.leader));
  if (prompt.max_tokens() > 1) {  // Or they draw their one token with no block of their own.
    for (const ChoiceState* follower : wave.followers) demands.push_back(demand_of(*follower));
  }
  KvDemand& longest =
      *std::ranges::max_element(demands.begin() + first, demands.end(), {}, &KvDemand::last_step);
  longest.blocks = wave.blocks;
  longest.num_borrowed = 0;
  return longest.last_step;
}

}  // namespace troupe
