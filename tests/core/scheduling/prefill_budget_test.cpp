// How prompts share the tokens of one step.
#include "core/scheduling/prefill_budget.hpp"

#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("prompts of one size are read in order") {
  const PrefillBudget budget(64, 64, {900, 1000, 1000});
  CHECK(budget.share(0) == 64);
  CHECK(budget.share(1) == 0);
  CHECK(budget.share(2) == 0);
}

TEST_CASE("the first prompt keeps half of a step, and the rest goes to the shortest") {
  const PrefillBudget budget(64, 64, {900, 500, 10});
  CHECK(budget.share(0) == 32);
  CHECK(budget.share(1) == 22);
  CHECK(budget.share(2) == 10);
}

TEST_CASE("prompts that start take up to half of a step from a long one") {
  PrefillBudget budget(64, 64, {900});
  CHECK(budget.offer(10) == 10);
  budget.start(10);
  CHECK(budget.share(0) == 54);
  CHECK(budget.offer(500) == 22);
  budget.start(500);
  CHECK(budget.share(0) == 32);
  CHECK_FALSE(budget.has_room());
}

TEST_CASE("a prompt that ends in the step gives up nothing") {
  const PrefillBudget budget(64, 64, {60});
  CHECK(budget.offer(10) == 4);
}

TEST_CASE("beside four prompts that are part-way, only one that ends at once may start") {
  const PrefillBudget budget(64, 64, {900, 900, 900, 900});
  CHECK(budget.offer(32) == 32);
  CHECK(budget.offer(33) == 0);
}

TEST_CASE("what a limit on each prompt leaves over goes to any number of others") {
  const PrefillBudget budget(64, 10, {900, 900, 900, 900, 900});
  CHECK(budget.share(0) == 10);
  CHECK(budget.share(4) == 10);
  CHECK(budget.offer(900) == 10);
}

TEST_CASE("a step's only prompt token goes to the first prompt") {
  const PrefillBudget budget(1, 1, {900, 1});
  CHECK(budget.share(0) == 1);
  CHECK(budget.share(1) == 0);
  CHECK_FALSE(budget.has_room());
}

TEST_CASE("the first prompt's least share allows for full slots, slow steps and the threshold") {
  SchedulerConfig config{.max_num_seqs = 57, .max_num_batched_tokens = 256};
  CHECK(least_first_share(config) == 100);
  config.pacing = Pacing{.min_tokens = 32};
  CHECK(least_first_share(config) == 16);
  config.long_prefill_token_threshold = 5;
  CHECK(least_first_share(config) == 5);
}

}  // namespace
}  // namespace troupe::test
