#include "core/admission/demand_forecast.hpp"

#include <algorithm>

#include "core/support/arithmetic.hpp"

namespace troupe {
namespace {

/// A choice is expected to end where this share of those that got as far have ended. It is low
/// since every step predicts anew, and since a small overshoot evicts only the last blocks of one
/// choice, while room kept for a long tail stands empty. tests/benchmarks/admission.cpp weighs it.
constexpr double quantile = 0.2;

std::vector<SeenLength> lengths_so_far(std::span<const Wave> running) {
  std::vector<SeenLength> lengths;
  for (const Wave& wave : running) {
    if (wave.may_end_early) lengths.push_back({wave.num_outputs});
  }
  return lengths;
}

}  // namespace

DemandForecast::DemandForecast(const SchedulerConfig& config, const RecentLengths& recent,
                               std::span<const Wave> running)
    : block_size_(config.block_size),
      spare_tokens_per_step_(
          std::max(1, config.max_num_batched_tokens - static_cast<int>(running.size()))),
      predictor_(recent, lengths_so_far(running)) {}

bool DemandForecast::runs_to_limit(const Wave& wave) const {
  return output_length(wave, 1) == wave.max_tokens;
}

int DemandForecast::add_demands(const Wave& wave, std::vector<KvDemand>& demands) const {
  const int next_output = wave.num_positions - wave.prompt_tokens + 1;
  // A long prompt takes several steps, and the others grow meanwhile.
  const int delay =
      divide_up(wave.num_tokens_left, std::min(spare_tokens_per_step_, wave.max_tokens_per_step));
  const int last_step = delay + std::max(0, output_length(wave, next_output) - next_output);
  demands.push_back(
      {.num_positions = wave.num_positions, .last_step = last_step, .blocks = wave.blocks});
  // The siblings borrow the prompt's full blocks, and need none at all to draw just one token.
  if (wave.max_tokens > 1) {
    demands.insert(demands.end(), wave.num_choices - 1,
                   {.num_positions = wave.num_positions,
                    .last_step = last_step,
                    .num_borrowed = wave.prompt_tokens / block_size_});
  }
  return last_step;
}

/// Of a choice that is about to draw its `next_output`th token.
int DemandForecast::output_length(const Wave& wave, int next_output) const {
  if (!wave.may_end_early) return wave.max_tokens;
  return std::min(wave.max_tokens,
                  predictor_.predict(std::max(next_output, wave.min_tokens), quantile));
}

}  // namespace troupe
