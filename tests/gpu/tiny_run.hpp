// Scores a tiny checkpoint's tokens on the ranks of a group, by every kind of step.
#pragma once

#include <future>

#include "tests/gpu/bench.hpp"
#include "tests/model/tiny_model.hpp"

namespace troupe::test {

inline constexpr int decode_steps = 4;

/// Some twenty values on the way to a logit are rounded, each at random, and logits reach 5.
inline double logprob_tolerance(DType dtype) {
  return 40 * rounding_of(dtype);
}

/// Chunks beside another sequence, then decode steps of three rows, which a graph must pad.
inline std::vector<Logprobs> score_in_steps(const TinyModel& model, ModelRunner& runner) {
  const std::vector<BlockId> scattered{47, 3, 20, 0, 31, 9};
  std::vector<Logprobs> scored;
  const auto step = [&](int rows, int other_rows) {
    StepPlan plan;
    add_segment(plan, std::span(model.tokens).last(other_rows), 0, blocks_from(10));
    model.add_scores(plan, static_cast<int>(scored.size()), rows, scattered);
    add_segment(plan, model.prompt(1), 0, blocks_from(32));
    for (const Logprobs& logprobs : runner.run(plan).scored) scored.push_back(logprobs);
  };
  step(15, 5);
  step(static_cast<int>(model.logprobs.size()) - 15 - decode_steps, 2);
  for (int i = 0; i < decode_steps; ++i) step(1, 1);
  return scored;
}

/// What each rank scored.
inline std::vector<std::vector<Logprobs>> score_on(std::vector<std::unique_ptr<Device>> ranks,
                                                   const std::string& name) {
  std::vector<std::future<std::vector<Logprobs>>> running(ranks.size());
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    running[rank] = std::async(std::launch::async, [&, rank] {
      const TinyModel model(name);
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
