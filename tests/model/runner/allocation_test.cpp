// A program of its own, because it replaces operator new.
#include <atomic>
#include <cstdlib>
#include <new>

#include "tests/model/tiny_model.hpp"
#include "tests/support/catch.hpp"

namespace {

std::atomic<int> num_allocations = 0;

}  // namespace

void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++num_allocations;
  return std::malloc(bytes);
}

void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace troupe::test {

TEST_CASE("a steady decode step allocates only its result") {
  const TinyModel model(GENERATE("llama", "qwen3_5_moe", "nemotron_h", "gemma4_e", "deepseek_v3"));
  ModelRunner runner = model.runner();
  const SamplingRules rules{
      .repetition_penalty = 1.2F, .logit_bias = {{3, 1}}, .allowed_tokens = {3, 4, 5}};
  StepPlan prefill;
  add_start(prefill, start_of(Slot{0}, rules, model.prompt(20)), blocks_from(0));
  add_start(prefill, start_of(Slot{1}, {.top_p = 0.9F}, model.prompt(20)), blocks_from(8));
  prefill.starts[0].max_tokens = 100;
  run(runner, prefill);

  for (int position = 20; position < 100; ++position) {
    StepPlan plan;
    add_decode(plan, Slot{0}, position, blocks_from(0));
    add_decode(plan, Slot{1}, position, blocks_from(8));
    plan = PlanWidener(runner.cache_groups())(plan);
    const int before = num_allocations;
    runner.run(plan);
    const int allocations = num_allocations - before;
    if (position > 20) CHECK(allocations == 1);
  }
}

}  // namespace troupe::test
