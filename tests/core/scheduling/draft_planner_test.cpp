// How many drafts a step gets, and what becomes of their rows and blocks.
#include "core/scheduling/draft_lengths.hpp"
#include "tests/core/scheduling/driver.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

SchedulerConfig with_drafts(int max_drafts, bool is_fixed) {
  SchedulerConfig config = small_config();
  config.speculation = Speculation{.max_drafts = max_drafts, .is_fixed = is_fixed};
  return config;
}

/// A step costs 10, and each row 1. Only the first choice has drafts.
int fastest_length(const std::vector<float>& chances, int num_choices, double step_cost = 10) {
  const StepParts parts(num_choices, StepPart{.num_rows = 1, .num_logits = 1});
  DraftOffers offers(num_choices);
  offers[0] = chances;
  DecodeTimes times;
  for (int num_rows = 1; num_rows < 40; ++num_rows) times.note(num_rows, step_cost + num_rows);
  return fastest_drafts(offers, 100, parts, {.step = step_cost, .row = 1}, times).at(0);
}

TEST_CASE("a lone choice gets the length with the most tokens a second") {
  // 1/11, 1.5/12, 1.75/13, 1.875/14 and 1.9375/15: the third is highest.
  CHECK(fastest_length({0.5F, 0.25F, 0.125F, 0.0625F}, 1) == 2);
  CHECK(fastest_length({1, 1, 1, 1}, 1) == 4);
  CHECK(fastest_length({0.08F}, 1) == 0);  // 1.08/12 is under 1/11.
  CHECK(fastest_length({0.9F, 0.8F}, 1, /*step_cost=*/0) == 0);
}

TEST_CASE("the length falls to zero as the batch fills") {
  // Of n choices, the kth certain draft pays if ((k + 1) / k)^(1/n) > (10 + n + k) / (9 + n + k).
  const std::vector<float> certain(15, 1);
  CHECK(fastest_length(certain, 1) == 15);
  CHECK(fastest_length(certain, 4) == 3);
  CHECK(fastest_length(certain, 16) == 1);
  CHECK(fastest_length(certain, 32) == 0);
}

TEST_CASE("drafts stop at the edge of a kernel's tile") {
  DecodeTimes times;
  for (int num_rows = 1; num_rows <= 12; ++num_rows) times.note(num_rows, num_rows <= 6 ? 11 : 26);
  const std::vector<float> chances(11, 0.9F);  // 5.5 tokens in 11, or 10.9 in 26.
  CHECK(fastest_drafts({chances}, 100, StepParts(1, {.num_rows = 1}), {.step = 5, .row = 1},
                       times) == std::vector{5});
}

TEST_CASE("no draft is checked before a step has been timed") {
  const std::vector<float> certain{1};
  CHECK(fastest_drafts({certain}, 100, StepParts(1), {}, {}) == std::vector{0});
}

TEST_CASE("the scheduler follows the chances at the costs that it has measured") {
  Driver driver(with_drafts(4, false));
  driver.chances = {0.01F};
  driver.add({.prompts = {counting_prompt(20, 200)}});
  driver.steps(5);
  CHECK(driver.plan.tokens.size() == 1);
  driver.chances = {0.5F, 0.25F, 0.1F, 0.05F};
  driver.steps(10);
  CHECK(driver.plan.draws.at(0).num_drafts == 2);
}

TEST_CASE("a size of step that was slow once is tried again") {
  Driver driver(with_drafts(1, false));
  driver.chances = {0.9F};
  driver.add({.prompts = {counting_prompt(20, 900)}});
  driver.step();
  driver.chances = {};
  const Duration usual = std::exchange(driver.step_time, std::chrono::seconds(1));
  driver.step();
  REQUIRE(driver.plan.tokens.size() == 2);
  driver.step_time = usual;
  driver.steps(3);
  driver.chances = {0.9F};
  driver.steps(3);
  CHECK(driver.plan.tokens.size() == 1);
  driver.steps(130);
  CHECK(driver.plan.tokens.size() == 2);
}

TEST_CASE("a run ends exactly at max_tokens, and each of its tokens is reported") {
  Driver driver(with_drafts(3, true));
  driver.chances = std::vector<float>(5, 0.01F);
  const RequestId id = driver.add({.prompts = {counting_prompt(6, 11)}});
  CHECK(driver.run() == std::vector{6, 4, 4, 2});
  CHECK(driver.count<event::Verified>(id) == 3);
  const auto tokens = driver.events_of<event::Sampled>(id);
  REQUIRE(tokens.size() == 11);
  CHECK(tokens[10].finish_reason == FinishReason::length);
  CHECK_FALSE(tokens[9].finish_reason);
}

TEST_CASE("rejected drafts give back their positions, their blocks and their copies of a state") {
  SchedulerConfig config = with_drafts(7, true);
  config.cache_groups = {{}, {CacheGroup::Kind::state, 2}};
  Driver driver(config);
  driver.chances = std::vector<float>(7, 0.5F);
  driver.max_accepted = 2;
  driver.add({.prompts = {counting_prompt(4, 50)}});
  driver.steps(2);
  REQUIRE(driver.plan.snapshots.size() == 7);
  const BlockId kept = driver.plan.block_tables.at(driver.plan.snapshots[2].table_offset);
  CHECK(driver.report.totals.kv.used == 2 + 2);  // 7 positions, and a state.
  driver.step();
  const Segment segment = driver.plan.segments.at(0);
  CHECK(segment.first_position == 7);
  CHECK(driver.plan.block_tables.at(segment.table_offset) == kept);
}

TEST_CASE("drafts get only the rows that prompts leave, and none of those unless they are fixed") {
  const bool is_fixed = GENERATE(true, false);
  Driver driver(with_drafts(8, is_fixed));
  driver.chances = std::vector<float>(8, 1);
  driver.add({.prompts = {counting_prompt(6, 100)}});
  driver.step();
  driver.add({.prompts = {counting_prompt(63 + 60, 1, 100)}});
  driver.step();
  CHECK(driver.plan.draws.at(0).num_drafts == 0);
  CHECK(driver.plan.sequels.at(0).token == 163);
  driver.step();
  const int num_drafts = is_fixed ? 3 : 0;
  CHECK(driver.plan.draws.at(0).num_drafts == num_drafts);
  CHECK(driver.plan.tokens.at(1 + num_drafts) == 163);
  CHECK(driver.plan.draws.at(1).row == num_drafts + 60);
}

TEST_CASE("a request that turns speculation off gets no drafts beside one that does") {
  Driver driver(with_drafts(3, true));
  driver.chances = std::vector<float>(3, 1);
  driver.add({.prompts = {counting_prompt(2, 9)}, .speculation = false});
  driver.add({.prompts = {counting_prompt(2, 9)}});
  driver.steps(2);
  CHECK(driver.plan.draws.at(0).num_drafts == 0);
  CHECK(driver.plan.draws.at(1).num_drafts == 3);
}

TEST_CASE("requests draft from each other only if they could share a prefix") {
  SchedulerConfig config = with_drafts(3, false);
  config.enable_prefix_caching = GENERATE(true, false);
  Driver driver(config);
  driver.add({.prompts = {counting_prompt(2, 9)}, .n = 2});
  driver.add({.prompts = {counting_prompt(2, 9)}});
  driver.add({.prompts = {counting_prompt(2, 9)}, .cache_salt = "salt"});
  driver.step();
  const auto key = [&](int index) { return driver.plan.starts.at(index).draft_key; };
  CHECK(key(0) == key(1));
  CHECK((key(0) == key(2)) == config.enable_prefix_caching);
  CHECK(key(0) != key(3));
}

TEST_CASE("a prediction serves a request of one prompt, and is not indexed for each of many") {
  Driver driver(with_drafts(3, false));
  const AcceptedPrompt prompt = counting_prompt(2, 9);
  driver.add({.prompts = {prompt}, .prediction = prompt.tokens});
  driver.add({.prompts = {prompt, prompt}, .prediction = prompt.tokens});
  driver.step();
  CHECK(driver.plan.starts.at(0).prediction == prompt.tokens);
  CHECK(driver.plan.starts.at(1).prediction == nullptr);
}

TEST_CASE("a cap for the batch's size shortens the drafts") {
  SchedulerConfig config = with_drafts(5, true);
  config.speculation->caps = {{2, 3, 1}, {4, 8, 0}};
  const auto [n, num_rows] = GENERATE(std::pair(1, 6), std::pair(3, 6), std::pair(4, 4));
  Driver driver(config);
  driver.chances = std::vector<float>(5, 1);
  driver.add({.prompts = {counting_prompt(6, 100)}, .n = n});
  driver.steps(2);
  CHECK(std::ssize(driver.plan.tokens) == num_rows);
}

TEST_CASE("no choice is hastened into blocks that the forecast has kept for another") {
  SchedulerConfig config = with_drafts(8, true);
  config.num_blocks = 16;  // Each ends with 10, but the first has ended before the second has 7.
  Driver driver(config);
  const RequestId first = driver.add({.prompts = {counting_prompt(20, 20)}});
  const RequestId second = driver.add({.prompts = {counting_prompt(2, 38, 100)}});
  driver.chances = std::vector<float>(8, 1);
  driver.steps(20);
  CHECK(driver.count<event::Sampled>(first) == 20);
  CHECK(driver.count<event::Sampled>(second) == 20);
  CHECK(driver.run() == std::vector{9, 9});
}

}  // namespace
}  // namespace troupe::test
