// Pausing, forgetting the KV cache, and what the scheduler says of the prefix cache.
#include "tests/core/scheduling/driver.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

using KvKind = KvEvent::Kind;

std::vector<KvKind> kinds_of(const std::vector<KvEvent>& events) {
  std::vector<KvKind> kinds(events.size());
  std::ranges::transform(events, kinds.begin(), &KvEvent::kind);
  return kinds;
}

SchedulerConfig with_kv_events(int num_blocks) {
  SchedulerConfig config = small_config();
  config.num_blocks = num_blocks;
  config.kv_events = true;
  return config;
}

TEST_CASE("a paused scheduler takes requests and aborts, and goes on where it stopped") {
  Driver driver(small_config());
  driver.add({.prompts = {counting_prompt(9, 3)}});
  driver.step();
  driver.scheduler.set_paused(true);
  driver.add({.prompts = {counting_prompt(5, 1, 100)}});
  const RequestId aborted = driver.add({.prompts = {counting_prompt(7, 1, 200)}});
  driver.scheduler.abort(aborted);
  CHECK_FALSE(driver.step());
  CHECK(driver.count<event::Ended>(aborted) == 1);
  driver.scheduler.set_paused(false);
  CHECK(driver.run() == std::vector{1 + 5, 1});
}

TEST_CASE("after the KV is forgotten, neither a running nor a waiting choice finds an old block") {
  SchedulerConfig config = small_config();
  config.max_num_seqs = 1;
  Driver driver(config);
  driver.add({.prompts = {counting_prompt(13, 1, 100)}});
  driver.run();
  const RequestId running = driver.add({.prompts = {counting_prompt(9, 3)}});
  driver.add({.prompts = {counting_prompt(13, 1, 100)}});
  driver.steps(2);
  driver.scheduler.forget_kv({});
  CHECK(driver.scheduler.take_surplus_blocks(false).size() >= 3 + 3);
  driver.step();
  CHECK(driver.plan.forgets_outputs);
  CHECK(driver.plan.starts.at(0).output.size() == 2);
  CHECK(driver.plan.tokens.size() == 9 + 2);
  CHECK(driver.count<event::Preempted>(running) == 1);
  CHECK(driver.run() == std::vector{13});
}

TEST_CASE("a prompt that was half scored when the KV was forgotten is scored from its start") {
  Driver driver(small_config());
  AcceptedPrompt prompt = counting_prompt(100, 1);
  prompt.rules = std::make_shared<const SamplingRules>(SamplingRules{.prompt_logprobs = 0});
  const RequestId id = driver.add({.prompts = {prompt}});
  driver.step();
  driver.scheduler.forget_kv({});
  driver.step();
  CHECK(driver.plan.scores.size() == 64);
  driver.run();
  CHECK(driver.events_of<event::Prefilled>(id).at(0).prompt_logprobs->size() == 99);
}

TEST_CASE("a prompt reports the whole blocks that it was the first to store") {
  SchedulerConfig config = small_config();
  config.enable_prefix_caching = GENERATE(true, false);
  Driver driver(config);
  const auto stored_by = [&](int size) {
    const RequestId id = driver.add({.prompts = {counting_prompt(size, 6)}, .n = 2});
    driver.run();
    CHECK(driver.events_of<event::Prefilled>(id).at(1).stored_tokens == 0);
    return driver.events_of<event::Prefilled>(id).at(0).stored_tokens;
  };
  CHECK(stored_by(10) == (config.enable_prefix_caching ? 8 : 0));
  CHECK(stored_by(8) == 0);  // Its last block is computed again, but is not new.
  CHECK(stored_by(21) == (config.enable_prefix_caching ? 12 : 0));
}

TEST_CASE("stored rows form a chain with their tokens, and leave from its end") {
  SchedulerConfig config = with_kv_events(0);
  const int width = GENERATE(1, 2);
  config.cache_groups = {{.width = width}};
  config.num_blocks = 3 * width;
  Driver driver(config);
  const RequestId id = driver.add({.prompts = {counting_prompt(9, 1)}});
  driver.run();
  driver.add({.prompts = {counting_prompt(5, 1, 100)}});
  driver.run();
  const std::vector<KvEvent>& events = driver.kv_events;
  REQUIRE(kinds_of(events) ==
          std::vector{KvKind::stored, KvKind::stored, KvKind::removed, KvKind::stored});
  CHECK_FALSE(events[0].parent);
  CHECK(events[1].parent == events[0].hash);
  CHECK(events[1].tokens == std::vector<TokenId>{4, 5, 6, 7});
  CHECK(events[1].request == id);
  CHECK(events[2].hash == events[1].hash);
}

TEST_CASE("after a reset nothing is said of the chains that began before it") {
  Driver driver(with_kv_events(4));
  driver.add({.prompts = {counting_prompt(5, 9)}});
  driver.step();
  driver.scheduler.reset_prefix_cache();
  driver.run();
  driver.add({.prompts = {counting_prompt(14, 1, 100)}});
  driver.run();
  CHECK(kinds_of(driver.kv_events) == std::vector{KvKind::stored, KvKind::cleared, KvKind::stored,
                                                  KvKind::stored, KvKind::stored});
}

TEST_CASE("a choice that computes its KV again stores it again") {
  Driver driver(with_kv_events(4));
  driver.add({.prompts = {counting_prompt(5, 2)}});
  driver.step();
  driver.scheduler.forget_kv({});
  driver.run();
  CHECK(kinds_of(driver.kv_events) == std::vector{KvKind::stored, KvKind::cleared, KvKind::stored});
}

}  // namespace
}  // namespace troupe::test
