#include <map>
#include <numeric>

#include "tests/cpu/helpers.hpp"
#include "tests/support/sampler_contract.hpp"

namespace troupe::test {
namespace {

/// `job` gives the edits, the masks and, unless it is all of them, the number of tokens.
std::vector<DrawnToken> sample(const Values& logits, const std::vector<SampleTask>& tasks,
                               SampleJob job = {}, int threads = 2) {
  const auto device = make_cpu_device({.threads = threads});
  const Buffer buffer = make_buffer(*device, logits, static_cast<int>(logits.size()));
  job.tasks = tasks;
  if (job.num_tokens == 0) job.num_tokens = static_cast<int>(logits.size());
  std::vector<DrawnToken> results(tasks.size());
  device->sample(buffer, job, results);
  device->synchronize();
  CHECK(same_bits(device->read(buffer, 1), logits));
  return results;
}

/// How often each token is drawn as the random number sweeps evenly from 0 to its last value.
std::map<TokenId, int> sweep(const Values& logits, SampleTask task, int draws,
                             const SampleJob& job = {}) {
  std::vector<SampleTask> tasks;
  for (int draw = 0; draw < draws; ++draw) {
    task.uniform = std::min(last_uniform, static_cast<float>(draw) / (draws - 1));
    tasks.push_back(task);
  }
  std::map<TokenId, int> counts;
  for (const DrawnToken& result : sample(logits, tasks, job)) ++counts[result.token];
  return counts;
}

TEST_CASE("the middle of each token's share of the random numbers draws that token") {
  const SampleTask task = GENERATE(
      SampleTask{}, SampleTask{.temperature = 0.8F, .top_k = 40, .top_p = 0.95F},
      SampleTask{.top_p = 0.9F}, SampleTask{.temperature = 2, .top_k = 700},
      SampleTask{.temperature = 0.5F, .min_p = 0.1F}, SampleTask{.top_k = 5000, .top_p = 0.2F},
      SampleTask{.temperature = 1.5F, .min_p = 0.3F, .top_k = 300, .top_p = 0.6F});
  Values logits = random_values(1237, 1, 2);
  if (GENERATE(false, true)) {
    for (float& logit : logits) logit = std::round(logit * 4) / 4;  // Ties at every cut.
  }
  std::vector<SampleTask> tasks;
  std::vector<TokenId> expected;
  double before = 0;
  TokenId token = 0;
  for (const double probability : probabilities(logits, task)) {
    if (probability > 0) {
      tasks.push_back(task);
      tasks.back().uniform = static_cast<float>(before + probability / 2);
      expected.push_back(token);
    }
    before += probability;
    ++token;
  }
  on_every_target([&] {
    std::vector<TokenId> drawn;
    for (const DrawnToken& result : sample(logits, tasks)) drawn.push_back(result.token);
    CHECK(drawn == expected);
  });
}

TEST_CASE("tokens are drawn in proportion to their probabilities") {
  const Values logits{std::log(1.0F), std::log(4.0F), std::log(2.0F), std::log(3.0F)};
  on_every_target([&] {
    CHECK(sweep(logits, {}, 100) == std::map<TokenId, int>{{0, 10}, {1, 40}, {2, 20}, {3, 30}});
    CHECK(sweep(logits, {.temperature = 0.5F}, 30) ==
          std::map<TokenId, int>{{0, 1}, {1, 16}, {2, 4}, {3, 9}});
  });
}

TEST_CASE("the sampler keeps the contract of every device") {
  const SamplerContract contract([](const auto&... arguments) { return sample(arguments...); });
  on_every_target([&] {
    contract.check();
    contract.check_reports();
  });
}

TEST_CASE("a tiny temperature tells apart logits that differ in their last bits") {
  on_every_target([&] {
    CHECK(sweep({30, 29.99999F}, {.temperature = 1e-8F}, 9) == std::map<TokenId, int>{{0, 9}});
  });
}

TEST_CASE("logprobs come from the raw logits, those past the last token included") {
  Values logits = random_values(5003, 1, 8);
  for (float& logit : logits) logit = std::round(logit * 64) / 64;
  logits.back() = 12;
  const std::vector<TokenId> order = likeliest_first({logits.begin(), logits.begin() + 4990});
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);
  const std::vector<LogitEdit> edits{{.token = order[7], .bias = 100}};
  const std::vector<SampleTask> tasks{{.num_top = 20, .num_edits = 1, .temperature = 0.3F},
                                      {.forced = order[3000], .num_top = 0},
                                      {.temperature = 0}};
  // A chunk's sum takes 36 roundings, a weight 8, and the result one of its own size, under 32.
  const auto logprob = [&](TokenId token) {
    return Approx(logits[token] - std::log(total)).epsilon(0).margin(76 * rounding);
  };
  on_every_target([&] {
    const auto results = sample(logits, tasks, {.edits = edits, .num_tokens = 4990});
    const Logprobs& biased = results[0].logprobs.value();
    REQUIRE(biased.top.size() == 20);
    for (int index = 0; index < 20; ++index) {
      CHECK(biased.top[index].token == order[index]);
      CHECK(biased.top[index].logprob == logprob(order[index]));
    }
    CHECK(biased.chosen == biased.top[7]);
    CHECK(biased.rank == 8);

    const Logprobs& forced = results[1].logprobs.value();
    CHECK(results[1].token == order[3000]);
    CHECK(forced.chosen.logprob == logprob(order[3000]));
    CHECK(forced.rank == 3001);
    CHECK(forced.top.empty());

    CHECK(results[2].token == order[0]);
    CHECK_FALSE(results[2].logprobs);
  });
}

TEST_CASE("a task's result does not depend on the tasks around it") {
  const Values logits = random_values(3001, 1, 5);
  std::vector<SampleTask> tasks(24);
  for (int index = 0; index < 24; ++index) {
    tasks[index] = {
        .num_top = index % 5, .top_k = index % 3 * 50, .top_p = 0.9F, .uniform = index / 24.0F};
  }
  on_every_target([&] {
    const std::vector<DrawnToken> together = sample(logits, tasks, {}, 3);
    for (std::size_t index = 0; index < tasks.size(); ++index) {
      CHECK(sample(logits, {tasks[index]}, {}, 1)[0].logprobs == together[index].logprobs);
    }
  });
}

}  // namespace
}  // namespace troupe::test
