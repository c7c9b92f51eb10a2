#include "actors/setup/warm_up.hpp"

#include <algorithm>
#include <memory>
#include <mutex>
#include <numeric>
#include <string>
#include <thread>

#include "core/error.hpp"
#include "core/support/arithmetic.hpp"

namespace troupe {
namespace {

/// Enough for the kernels that many rows take.
constexpr int warm_up_length = 128;

/// Rows of one sequence, whose tokens are all 0.
StepPlan warm_up_plan(int first_position, int rows, int num_blocks) {
  StepPlan plan{.tokens = std::vector<TokenId>(rows),
                .segments = {{.num_rows = rows, .first_position = first_position}},
                .block_tables = std::vector<BlockId>(num_blocks)};
  std::iota(plan.block_tables.begin(), plan.block_tables.end(), 0);
  return plan;
}

/// A prompt and then, for a model that generates, one step of decoding.
std::vector<StepPlan> warm_up_plans(const Ranks& ranks, const RunnerOptions& sizes, bool draws) {
  const TableShape table = table_shape(ranks.front()->cache_groups());
  const auto blocks_for = [&](int length) {
    return table.size(divide_up(length, sizes.block_size));
  };
  int length = std::min({warm_up_length, sizes.max_rows + 1, sizes.max_positions});
  for (const auto& rank : ranks) {
    while (length > 1 && blocks_for(length) > rank->num_blocks()) --length;
  }
  if (length == 1) return {};
  std::vector plans{warm_up_plan(0, length - 1, blocks_for(length - 1))};
  if (!draws) return plans;
  plans[0].starts = {{.rules = std::make_shared<const SamplingRules>(),
                      .prompt = std::make_shared<const std::vector<TokenId>>(length - 1),
                      .max_tokens = 1}};
  plans[0].draws = {{.row = length - 2}};
  plans.push_back(warm_up_plan(length - 1, 1, blocks_for(length)));
  return plans;
}

/// The ranks meet in each sum, so each needs a thread.
void warm_up_ranks(const Ranks& ranks, const std::vector<StepPlan>& plans) {
  std::once_flag first_failure;
  std::string failure;
  const auto run = [&](const std::shared_ptr<ModelRunner>& rank) {
    try {
      for (StepPlan plan : plans) {
        if (rank != ranks.front()) {  // Only the first rank samples.
          plan.starts.clear();
          plan.draws.clear();
        }
        rank->run(plan);
      }
    } catch (const std::exception& error) {
      std::call_once(first_failure, [&] { failure = error.what(); });
      for (const auto& each : ranks) each->abandon();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(ranks.size());
  for (const auto& rank : ranks) threads.emplace_back(run, rank);
  threads.clear();
  if (!failure.empty()) throw SetupError("a step failed in the warm-up: " + failure);
}

}  // namespace

void warm_up(const std::vector<Ranks>& replicas, const RunnerOptions& sizes, bool draws) {
  for (const Ranks& ranks : replicas) warm_up_ranks(ranks, warm_up_plans(ranks, sizes, draws));
}

}  // namespace troupe
