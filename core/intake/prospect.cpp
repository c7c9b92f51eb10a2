#include "core/intake/prospect.hpp"

#include <algorithm>
#include <cmath>

namespace troupe {
namespace {

/// With fewer prompts than this ahead, one that starts shares each step with them.
constexpr int prompts_that_block = 4;
/// As PrefillPacer has it: a step takes prompt tokens for ten times its fixed cost, or four for
/// each decoding choice.
constexpr double fixed_costs_of_prompts = 10;
constexpr double prompt_tokens_per_row = 4;

double ratio(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<std::int64_t>(whole, 1));
}

/// The slots that a tenant can count on.
double room_in(const Footing& footing) {
  double weights = 1;
  double left = footing.room;
  for (const Footing::Rival& rival : footing.rivals) {
    weights += rival.weight;
    left -= static_cast<double>(rival.load.choices);
  }
  return std::max({left, footing.room / weights, 1.0});
}

/// The rounds until the last of `choices` has one of `room` slots.
double rounds_to_start(std::int64_t choices, double room) {
  return std::max(0.0, (static_cast<double>(choices) - room) / room);
}

double most_prompt_tokens(const SchedulerConfig& config, const Pace& pace, double rows) {
  const double budget = std::max(1.0, config.max_num_batched_tokens - rows);
  if (!config.pacing || pace.prefill <= 0) return budget;
  const double seconds =
      std::max(fixed_costs_of_prompts * pace.step, to_seconds(config.pacing->min_time));
  return std::min(budget, std::max({seconds / pace.prefill, prompt_tokens_per_row * rows,
                                    static_cast<double>(config.pacing->min_tokens)}));
}

}  // namespace

void Load::add(const Load& other, int sign) {
  choices += sign * other.choices;
  assured_slots += sign * other.assured_slots;
  small_choices += sign * other.small_choices;
  prompt_tokens += sign * other.prompt_tokens;
  output_tokens += sign * other.output_tokens;
  unread_prompts += sign * other.unread_prompts;
  unread_tokens += sign * other.unread_tokens;
}

Prospect::Prospect(const SchedulerConfig& config, const Footing& footing, const Load& more) {
  const Pace& pace = footing.pace;
  Load load = footing.own;
  load.add(more);
  const double room = room_in(footing);
  const auto choices = static_cast<double>(load.choices);
  const double rows = std::min(choices, room);
  const double prefill = pace.prefill * footing.uncached_share;
  const double decoding = rows * pace.decode;
  const double reading = rows * prefill * ratio(load.prompt_tokens, load.output_tokens);
  const double most_tokens = most_prompt_tokens(config, pace, rows);
  const double most_reading = most_tokens * pace.prefill;

  double rivals = 0;  // Their part of a step.
  double stretch = 1;
  for (const Footing::Rival& rival : footing.rivals) {
    const double row =
        pace.decode + pace.prefill * ratio(rival.load.prompt_tokens, rival.load.output_tokens);
    const double asked = row * std::min<double>(rival.load.choices, footing.room);
    rivals += std::min(asked, rival.weight * (decoding + std::min(reading, most_reading)));
    if (rival.load.unread_prompts > 0) stretch += rival.weight;
  }
  step_ = pace.step + decoding + rivals;
  mixed_step_ = step_ + std::min(reading, most_reading);
  longest_step_ = step_ + most_reading;

  // A prompt's tokens come with the fixed cost of the steps that they need.
  const double per_token = stretch * (prefill + footing.uncached_share * pace.step / most_tokens);
  all_reading_ = per_token * static_cast<double>(load.unread_tokens);
  const std::int64_t ahead = footing.own.unread_prompts;
  own_reading_ = ahead >= prompts_that_block
                     ? all_reading_
                     : std::min(all_reading_,
                                per_token * static_cast<double>((2 + ahead) * more.unread_tokens));

  // In one round, as many choices end as run at once.
  const double round = ratio(load.output_tokens, load.choices) * (step_ + reading);
  const bool gets_a_slot = static_cast<double>(footing.own.assured_slots) < room;
  const bool gets_all =
      more.choices == more.assured_slots && static_cast<double>(load.assured_slots) <= room;
  waits_for_slots_ = choices > room;
  double first_rounds = gets_a_slot ? 0 : rounds_to_start(footing.own.choices + 1, room);
  double last_rounds = gets_all ? 0 : rounds_to_start(load.choices, room);
  // Small requests have half the slots before any large one.
  if (const double half = std::floor(room / 2); more.small_choices > 0 && half > 0) {
    first_rounds = std::min(first_rounds, rounds_to_start(footing.own.small_choices + 1, half));
    last_rounds = std::min(last_rounds, rounds_to_start(load.small_choices, half));
  }
  first_slot_wait_ = round * first_rounds;
  last_slot_wait_ = round * last_rounds;
}

double Prospect::time_to_first_output() const {
  return std::max(first_slot_wait_, own_reading_) + mixed_step_;
}

double Prospect::time_to_end(int length) const {
  return std::max(last_slot_wait_ + length * mixed_step_,
                  std::max(last_slot_wait_, own_reading_) + length * step_);
}

double Prospect::time_to_generate(int num_tokens, int num_beside, double step_after) const {
  const double reading = std::clamp(all_reading_, num_beside * (mixed_step_ - step_),
                                    num_tokens * (longest_step_ - step_));
  return num_beside * step_ + (num_tokens - num_beside) * step_after + reading;
}

int planned_length(std::span<const int> lengths, double seconds, const Pace& pace, int room) {
  int best = lengths.front();
  double best_yield = 0;
  double tokens_in_time = 0;
  for (const int length : lengths) {
    tokens_in_time += length;
    const double step = std::min(seconds / length, pace.step + room * pace.decode);
    // Where rows cost nothing, no step can be made shorter.
    const double efficiency = step < pace.step || step <= 0 ? 0 : 1.001 - pace.step / step;
    if (tokens_in_time * efficiency < best_yield || efficiency == 0) continue;
    best_yield = tokens_in_time * efficiency;
    best = length;
  }
  return best;
}

}  // namespace troupe
