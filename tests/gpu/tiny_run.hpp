// Scores a tiny checkpoint's tokens on the ranks of a group, by every kind of step.
#pragma once

#include <future>

#include "tests/gpu/bench.hpp"
#include "tests/model/tiny_model.hpp"

namespace troupe::test {

inline constexpr int cached_rows = 16;
inline constexpr int decode_steps = 4;

/// Some twenty values on the way to a logit are rounded, each at random, and logits reach 5.
inline double logprob_tolerance(DType dtype) {
  return 40 * rounding_of(dtype);
}

/// Chunks beside another sequence, then decode steps of three rows, which a graph must pad. The
/// second chunk resumes from a snapshot, and the decode steps go on from a fork.
inline std::vector<Logprobs> score_in_steps(const TinyModel& model, ModelRunner& runner) {
  constexpr BlockId saved = 46;
  constexpr int beside = 5;
  std::vector<BlockId> blocks{47, 3, 20, 0, 31, 9};
  std::vector<Logprobs> scored;
  const auto step = [&](StepPlan plan, int rows, int other_rows) {
    add_segment(plan, std::span(model.tokens).last(other_rows), 0, blocks_from(10));
    model.add_scores(plan, static_cast<int>(scored.size()), rows, blocks);
    add_segment(plan, model.prompt(1), 0, blocks_from(32));
    for (const Logprobs& logprobs : run(runner, plan).scored) scored.push_back(logprobs);
  };
  step({.snapshots = {{.row = beside + cached_rows - 1, .table_offset = saved}}}, cached_rows + 3,
       beside);
  scored.resize(cached_rows);
  // A sequence's state goes with its first block, and the prompt ends in its last.
  const std::vector<BlockCopy> fork{{blocks.front(), 44}, {blocks.back(), 45}};
  step({.restores = {{saved, blocks.front()}}, .copies = fork},
       static_cast<int>(model.logprobs.size()) - cached_rows - decode_steps, 2);
  blocks.front() = fork.front().to;
  blocks.back() = fork.back().to;
  for (int i = 0; i < decode_steps; ++i) step({}, 1, 1);
  return scored;
}

/// What each rank scored.
inline std::vector<std::vector<Logprobs>> score_on(
    std::vector<std::unique_ptr<Device>> ranks, const std::string& name,
    TinyModel (*open)(const std::string&) = [](const std::string& plain) {
      return TinyModel(plain);
    }) {
  std::vector<std::future<std::vector<Logprobs>>> running(ranks.size());
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    running[rank] = std::async(std::launch::async, [&, rank] {
      const TinyModel model = open(name);
      RunnerOptions options = tiny_options();
      options.shard = {rank, static_cast<int>(ranks.size())};
      ModelRunner runner = model.runner(std::move(ranks[rank]), options);
      return score_in_steps(model, runner);
    });
  }
  std::vector<std::vector<Logprobs>> scored(ranks.size());
  std::ranges::transform(running, scored.begin(), [](auto& rank) { return rank.get(); });
  return scored;
}

}  // namespace troupe::test
