#include "core/admission/admission_forecast.hpp"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <vector>

#include "core/admission/stagger.hpp"

namespace troupe {

void AdmissionForecast::note_end(const Wave& choice, bool is_whole) {
  // A length that was fixed beforehand says nothing about the others.
  if (choice.may_end_early) recent_.add({choice.num_outputs, is_whole});
}

int AdmissionForecast::num_admissible(const Wave& wave, std::span<const Wave> running) {
  std::vector<Wave> rivals;
  rivals.reserve(running.size());
  std::ranges::copy_if(running, std::back_inserter(rivals),
                       [&](const Wave& other) { return other.priority <= wave.priority; });
  const bool is_soon = starts_too_soon(wave, rivals, config_, layout_);
  if (!is_soon && fits_at_worst(wave, rivals)) return wave.num_choices;

  const DemandForecast forecast(layout_, recent_, running);
  // Outputs of varied lengths spread out by themselves.
  if (is_soon && forecast.runs_to_limit(wave)) return 0;
  return num_that_fit(wave, rivals, forecast);
}

/// With room for every `max_tokens` and nothing shared or released, there is nothing to predict.
bool AdmissionForecast::fits_at_worst(const Wave& wave, std::span<const Wave> rivals) const {
  const auto positions = [this](const Wave& each) {
    const auto length = std::int64_t{each.prompt_tokens} + each.max_tokens + config_.block_size;
    return each.num_choices * (length * layout_.shape().row_width +
                               std::int64_t{config_.block_size} * layout_.shape().state_width);
  };
  auto total = positions(wave);
  for (const Wave& rival : rivals) total += positions(rival);
  return total <= std::int64_t{config_.num_blocks} * config_.block_size;
}

int AdmissionForecast::num_that_fit(Wave wave, std::span<const Wave> rivals,
                                    const DemandForecast& forecast) {
  std::vector<KvDemand> demands;
  for (const Wave& rival : rivals) forecast.add_demands(rival, demands);

  const auto sizes = std::views::iota(1, wave.num_choices + 1);
  const auto fits = [&](int size) {
    if (size == 1 && rivals.empty()) return true;
    wave.num_choices = size;
    std::vector<KvDemand> all = demands;
    // A shortage that comes after the wave has gone is no reason to hold it back.
    const int horizon = forecast.add_demands(wave, all);
    return peak_.fits(std::move(all), horizon);
  };
  return static_cast<int>(std::ranges::partition_point(sizes, fits) - sizes.begin());
}

}  // namespace troupe
