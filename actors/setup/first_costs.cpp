#include "actors/setup/first_costs.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>

namespace troupe {

CostModel measure_first_costs(ModelRunner& runner, const ModelConfig& config) {
  StepPlan plan{.starts = {{.rules = std::make_shared<const SamplingRules>(),
                            .prompt = std::make_shared<const std::vector<TokenId>>(1),
                            .max_tokens = 1}},
                .tokens = {0},
                .segments = {{.num_rows = 1}},
                .block_tables = std::vector<BlockId>(table_shape(runner.cache_groups()).size(1)),
                .draws = {Draw{}}};
  if (config.pooler) {
    plan.starts.clear();
    plan.draws.clear();
    plan.read_outs = {{.num_rows = 1, .pooling = {config.pooler->tasks.front()}}};
  }
  std::iota(plan.block_tables.begin(), plan.block_tables.end(), 0);
  // The first one wakes threads and touches memory, which the first request is then spared.
  Duration best = Duration::max();
  for (int round = 0; round < 3; ++round) {
    const TimePoint start = std::chrono::steady_clock::now();
    runner.run(plan);
    best = std::min(best, std::chrono::steady_clock::now() - start);
  }
  CostModel model;
  model.note(std::array{StepPart{.num_rows = 1, .num_logits = config.pooler ? 0 : 1}}, best);
  return model;
}

}  // namespace troupe
