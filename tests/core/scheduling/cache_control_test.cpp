// Pausing, forgetting the KV cache, and what the scheduler says of the prefix cache.
#include <map>
#include <random>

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

/// What a router would know from the events alone.
class CacheMirror {
 public:
  void follow(const std::vector<KvEvent>& events) {
    for (const KvEvent& event : events) {
      if (event.kind == KvKind::cleared) rows_.clear();
      if (event.kind == KvKind::stored) REQUIRE(rows_.emplace(event.hash, event).second);
      if (event.kind == KvKind::removed) REQUIRE(rows_.erase(event.hash) == 1);
    }
  }

  int cached_tokens(std::span<const TokenId> prompt) const {
    std::optional<std::uint64_t> parent;
    for (int count = 0;; count += 4, prompt = prompt.subspan(4)) {
      const auto row = std::ranges::find_if(rows_, [&](const auto& each) {
        return prompt.size() > 4 && each.second.parent == parent &&
               std::ranges::equal(each.second.tokens, prompt.first(4));
      });
      if (row == rows_.end()) return count;
      parent = row->first;
    }
  }

 private:
  std::map<std::uint64_t, KvEvent> rows_;
};

TEST_CASE("the events foretell every hit, through evictions, forks, drafts and resets") {
  SchedulerConfig config = with_kv_events(24);
  config.speculation = Speculation{3, true};
  Driver driver(config);
  driver.chances = {1, 1, 1};
  driver.max_accepted = 1;
  CacheMirror mirror;
  std::mt19937 random(1);
  const auto below = [&](unsigned end) { return static_cast<int>(random() % end); };
  int num_hits = 0;
  for (int round = 0; round < 300; ++round) {
    mirror.follow(std::exchange(driver.kv_events, {}));
    const AcceptedPrompt prompt =
        counting_prompt(1 + below(30), 1 + round % 13, 100 * (round % 3 == 0 ? round % 5 : 0));
    const int expected = mirror.cached_tokens(*prompt.tokens);
    const RequestId id = driver.add({.prompts = {prompt}, .n = 1 + below(3)});
    driver.step();
    if (below(30) == 0) driver.scheduler.reset_prefix_cache();
    if (below(30) == 0) driver.scheduler.forget_kv({});
    driver.run();
    CHECK(driver.events_of<event::Prefilled>(id).at(0).cached_tokens == expected);
    num_hits += expected > 0 ? 1 : 0;
  }
  CHECK(num_hits > 100);
}

}  // namespace
}  // namespace troupe::test
