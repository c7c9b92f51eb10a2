#include "core/stagger.hpp"

#include <algorithm>
#include <cmath>

namespace troupe {

int stagger_steps(const Backlog& backlog, const SchedulerConfig& config) {
  if (backlog.output_tokens < 2) return 0;
  const double steps = backlog.output_tokens;
  const double peak_blocks = std::ceil((backlog.prompt_tokens + steps - 1) / config.block_size);
  const double mean_blocks = (backlog.prompt_tokens + steps / 2) / config.block_size + 0.5;
  const double slots = config.max_num_seqs;
  const auto count = static_cast<double>(backlog.num_choices);
  // Starting together, each needs room for its peak; spaced out, only for its mean.
  const double fit_together = std::max(std::floor(config.num_blocks / peak_blocks), 1.0);
  if (fit_together >= slots) return 0;
  const double gap = steps / std::min(config.num_blocks / mean_blocks, slots);
  const bool is_sooner = (count - 1) * gap + steps < std::ceil(count / fit_together) * steps;
  return is_sooner ? static_cast<int>(std::lround(gap)) : 0;
}

}  // namespace troupe
