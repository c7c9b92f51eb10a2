// Requests that read a vector out of their prompts.
#include "tests/core/scheduling/driver.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

SchedulerConfig encoder_config() {
  SchedulerConfig config = small_config();
  config.reads_prompts_whole = true;
  config.long_prefill_token_threshold = 8;
  config.pacing = Pacing{};
  return config;
}

/// Prompt i starts with the token 100 i.
AcceptedRequest pooling_request(const std::vector<int>& sizes,
                                PoolingTask task = PoolingTask::embed) {
  AcceptedRequest request{.pooling = Pooling{task}};
  for (TokenId first = 0; const int size : sizes)
    request.prompts.push_back(counting_prompt(size, 0, std::exchange(first, first + 100)));
  return request;
}

TEST_CASE("whole prompts fill each step in order, and each ends as `stop` with its own vector") {
  Driver driver(encoder_config());
  const RequestId id = driver.add(pooling_request({30, 20, 14, 1, 64, 40, 30}));
  CHECK(driver.run() == std::vector{64, 1, 64, 40, 30});
  std::vector<float> vectors;
  for (const event::Prefilled& prefill : driver.events_of<event::Prefilled>(id))
    vectors.push_back(prefill.pooled->values.at(0));
  CHECK(vectors == std::vector<float>{0, 100, 200, 300, 400, 500, 600});
  CHECK(std::ranges::count(driver.events_of<event::Ended>(id), FinishReason::stop,
                           &event::Ended::reason) == 7);
  CHECK(driver.count<event::Sampled>(id) == 0);
}

TEST_CASE("an encoder's prompt is computed again each time, and leaves nothing in the cache") {
  Driver driver(encoder_config());
  for (int round = 0; round < 2; ++round) {
    const RequestId id = driver.add(pooling_request({20}));
    CHECK(driver.run() == std::vector{20});
    CHECK(driver.events_of<event::Prefilled>(id).at(0).stored_tokens == 0);
    CHECK(driver.report.totals.kv.cached == 0);
  }
}

TEST_CASE("a pair's segment says where its second text starts") {
  Driver driver(encoder_config());
  AcceptedRequest request = pooling_request({5, 9});
  request.prompts[1].second_start = 4;
  driver.add(request);
  driver.step();
  CHECK(driver.plan.segments.at(0).second_start == 0);
  CHECK(driver.plan.segments.at(1).second_start == 4);
}

TEST_CASE("a decoder's prompt may be cut and cached, unless every token is read out") {
  SchedulerConfig config = small_config();
  config.long_prefill_token_threshold = 8;
  Driver driver(config);
  driver.add(pooling_request({70}));
  CHECK(driver.run() == std::vector{64, 6});
  driver.add(pooling_request({42}));
  CHECK(driver.run() == std::vector{2});
  driver.add(pooling_request({42, 42}, PoolingTask::token_embed));
  CHECK(driver.run() == std::vector{42, 42});
  CHECK(driver.plan.read_outs.at(0).num_rows == 42);
}

TEST_CASE("a whole prompt that no step can hold fails by name, and the next is served") {
  Driver driver(encoder_config());
  const RequestId id = driver.add(pooling_request({3, 65}));
  driver.add(pooling_request({64}));
  CHECK(driver.run() == std::vector{64});
  CHECK(driver.events_of<event::Ended>(id).at(1).error ==
        "a prompt of 65 tokens must be read in one step, but --max-num-batched-tokens is 64");
}

TEST_CASE("a vector that is not finite is an error, and its prompt leaves the cache") {
  Driver driver(small_config());
  driver.pools_finite = false;
  const RequestId id = driver.add(pooling_request({20}));
  driver.run();
  CHECK(driver.events_of<event::Ended>(id).at(0).is_corrupted);
  CHECK(driver.report.totals.kv.cached == 0);
}

}  // namespace
}  // namespace troupe::test
