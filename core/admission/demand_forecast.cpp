#include "core/admission/demand_forecast.hpp"

#include <algorithm>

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

DemandForecast::DemandForecast(const CacheLayout& layout, const RecentLengths& recent,
                               std::span<const Wave> running)
    : layout_(layout), predictor_(recent, lengths_so_far(running)) {}

bool DemandForecast::runs_to_limit(const Wave& wave) const {
  return output_length(wave, 1) == wave.max_tokens;
}

int DemandForecast::add_demands(const Wave& wave, std::vector<KvDemand>& demands) const {
  const int next_output = wave.num_positions - wave.prompt_tokens + 1;
  const int growth = std::max(0, output_length(wave, next_output) - next_output);
  const int end = wave.num_positions + growth;
  // A long prompt takes several steps, so it may grow at once or only later, as the others do.
  const int last_step = wave.max_delay + growth;
  demands.push_back({.life = {wave.num_computed, wave.num_positions, end},
                     .last_step = last_step,
                     .table = wave.table});
  // The siblings borrow the prompt's full blocks, and need none at all to draw just one token.
  if (wave.max_tokens > 1 && wave.num_choices > 1) {
    demands.insert(demands.end(), wave.num_choices - 1,
                   {.life = {wave.num_positions - 1, wave.num_positions, end},
                    .last_step = last_step,
                    .num_borrowed = layout_.num_shared(wave.prompt_tokens, end)});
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
