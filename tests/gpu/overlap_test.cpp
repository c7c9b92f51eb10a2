#include "tests/gpu/bench.hpp"
#include "tests/gpu/emulation.hpp"
#include "tests/model/tiny_model.hpp"

namespace troupe::test {
namespace {

constexpr int overlapped_steps = 7;

/// Three choices decode, in an order that changes, beside a fourth that starts in the third step.
/// The penalty makes each draw depend on the host's count of the tokens before it.
std::vector<StepPlan> plans_with_pending_inputs(const TinyModel& model) {
  const auto rules = std::make_shared<SamplingRules>();
  rules->frequency_penalty = 2;
  std::vector<StepPlan> plans(overlapped_steps);
  std::array<int, 4> lengths{};
  for (int step = 0; step < overlapped_steps; ++step) {
    StepPlan& plan = plans[step];
    for (int turn = 0; turn < 4; ++turn) {
      const int index = (turn + step) % 4;
      if (index == 3 && step < 2) continue;
      const auto slot = static_cast<Slot>(index);
      const bool starts = lengths[index] == 0;
      const std::span tokens = model.prompt(starts ? 2 + index : 1);
      if (starts) {
        plan.starts.push_back(
            {slot, rules, static_cast<std::uint64_t>(index),
             std::make_shared<std::vector<TokenId>>(tokens.begin(), tokens.end())});
      } else {
        plan.pending_inputs.push_back({static_cast<int>(plan.tokens.size()), slot});
      }
      add_segment(plan, tokens, lengths[index], blocks_from(10 * index));
      plan.draws.push_back({static_cast<int>(plan.tokens.size()) - 1, slot});
      lengths[index] += static_cast<int>(tokens.size());
    }
  }
  return plans;
}

void append_tokens(const StepResult& result, std::vector<TokenId>& tokens) {
  for (const DrawnToken& drawn : result.drawn) tokens.push_back(drawn.token);
}

TEST_CASE("steps that overlap draw the tokens of steps that wait for each other") {
  const Emulation emulation;
  const TinyModel model("llama");
  const std::vector<StepPlan> plans = plans_with_pending_inputs(model);
  std::vector<TokenId> expected;
  ModelRunner waiting = model.runner(make_gpu(DType::f16));
  for (const StepPlan& plan : plans) append_tokens(waiting.run(plan), expected);

  std::vector<TokenId> found;
  ModelRunner runner = model.runner(make_gpu(DType::f16));
  REQUIRE(runner.overlaps_steps());
  for (const StepPlan& plan : plans) {
    runner.start(plan);
    if (&plan != plans.data()) append_tokens(runner.finish(), found);
    CHECK(shim::work_pending() > 0);
    runner.draw(plan);
  }
  append_tokens(runner.finish(), found);
  CHECK(found == expected);
  CHECK(std::set(found.begin(), found.end()).size() > 10);
  CHECK(shim::violations().empty());
}

}  // namespace
}  // namespace troupe::test
