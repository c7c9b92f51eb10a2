#include "core/admission/stagger.hpp"

#include <algorithm>
#include <cmath>

namespace troupe {

int stagger_steps(const Backlog& backlog, const SchedulerConfig& config,
                  const CacheLayout& layout) {
  if (backlog.output_tokens < 2) return 0;
  const double steps = backlog.output_tokens;
  const double peak_blocks =
      layout.peak({.end = backlog.prompt_tokens + backlog.output_tokens - 1});
  const double mean_blocks = layout.mean(backlog.prompt_tokens + steps / 2);
  const double slots = config.max_num_seqs;
  const auto count = static_cast<double>(backlog.num_choices);
  // Starting together, each needs room for its peak; spaced out, only for its mean.
  const double fit_together = std::max(std::floor(config.num_blocks / peak_blocks), 1.0);
  if (fit_together >= slots) return 0;
  const double gap = steps / std::min(config.num_blocks / mean_blocks, slots);
  const bool is_sooner = (count - 1) * gap + steps < std::ceil(count / fit_together) * steps;
  return is_sooner ? static_cast<int>(std::lround(gap)) : 0;
}

bool starts_too_soon(const Wave& wave, std::span<const Wave> rivals, const SchedulerConfig& config,
                     const CacheLayout& layout) {
  if (rivals.empty() || wave.was_scheduled) return false;
  const Wave& before = rivals.back();
  const int num_new = wave.prompt_tokens - wave.num_computed;
  const Backlog backlog{.num_choices = std::ssize(rivals) + 1 + wave.num_behind,
                        .prompt_tokens = std::min(num_new / wave.num_choices, before.prompt_tokens),
                        .output_tokens = std::min(wave.max_tokens, before.max_tokens)};
  return before.num_positions - before.prompt_tokens < stagger_steps(backlog, config, layout);
}

}  // namespace troupe
