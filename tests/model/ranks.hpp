// Runs a tiny checkpoint on several ranks of the CPU.
#pragma once

#include <thread>
#include <vector>

#include "tests/model/tiny_model.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {

inline std::vector<StepResult> score_on_ranks(const TinyModel& model, int size,
                                              DType kv_dtype = DType::f32) {
  RunnerOptions options = tiny_options();
  auto devices = make_cpu_ranks({.threads = 1, .kv_dtype = kv_dtype}, size);
  std::vector<ModelRunner> runners;
  for (int rank = 0; rank < size; ++rank) {
    options.shard = {rank, size};
    runners.push_back(model.runner(std::move(devices[rank]), options));
    REQUIRE(runners.back().cache_groups() == runners.front().cache_groups());
  }
  std::vector<StepResult> results(size);
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank)
    threads.emplace_back([&, rank] { results[rank] = run(runners[rank], model.scoring_plan()); });
  threads.clear();
  return results;
}

}  // namespace troupe::test
