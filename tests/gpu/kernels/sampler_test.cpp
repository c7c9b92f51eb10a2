#include <numeric>

#include "core/token_mask.hpp"
#include "cpu/cpu_device.hpp"
#include "tests/gpu/bench.hpp"
#include "tests/support/sampler_contract.hpp"

namespace troupe::test {
namespace {

/// `job` gives the edits, the masks and, unless it is all of them, the number of tokens.
std::vector<DrawnToken> sample(const Values& logits, const std::vector<SampleTask>& tasks,
                               SampleJob job = {}) {
  const auto device = make_gpu(DType::f16);
  const Input input = load_input(*device, logits, static_cast<int>(logits.size()));
  start(*device, 1);
  job.tasks = tasks;
  if (job.num_tokens == 0) job.num_tokens = static_cast<int>(logits.size());
  std::vector<DrawnToken> results(tasks.size());
  const Values before = device->read(feed(*device, input), 1);
  device->sample(input.buffer, job, results);
  device->synchronize();
  CHECK(same_bits(device->read(input.buffer, 1), before));
  return results;
}

std::vector<TokenId> tokens_of(const std::vector<DrawnToken>& results) {
  std::vector<TokenId> tokens(results.size());
  std::ranges::transform(results, tokens.begin(), &DrawnToken::token);
  return tokens;
}

/// Draws at the middles of the shares of nine tokens, from the first that has one to the last.
void check_middles(const Values& logits, const SampleTask& task, const std::vector<double>& shares,
                   const SampleJob& job = {}) {
  std::vector<SampleTask> middles;
  std::vector<TokenId> kept;
  double before = 0;
  TokenId token = 0;
  for (const double probability : shares) {
    if (probability > 0) {
      middles.emplace_back(task).uniform = static_cast<float>(before + probability / 2);
      kept.push_back(token);
    }
    before += probability;
    ++token;
  }
  // One token too many or too few would shift the shares of those after it.
  std::vector<SampleTask> tasks;
  std::vector<TokenId> expected;
  for (std::size_t i = 0; i <= 8; ++i) {
    tasks.push_back(middles[i * (kept.size() - 1) / 8]);
    expected.push_back(kept[i * (kept.size() - 1) / 8]);
  }
  CHECK(tokens_of(sample(logits, tasks, job)) == expected);
}

TEST_CASE("the middle of a token's share of the random numbers draws that token") {
  const SampleTask task = GENERATE(
      SampleTask{}, SampleTask{.temperature = 0.8F, .top_k = 40, .top_p = 0.95F},
      SampleTask{.top_p = 0.9F}, SampleTask{.temperature = 2, .top_k = 700},
      SampleTask{.temperature = 0.5F, .min_p = 0.1F}, SampleTask{.top_k = 5000, .top_p = 0.2F},
      SampleTask{.temperature = 1.5F, .min_p = 0.3F, .top_k = 300, .top_p = 0.6F});
  Values logits = exact_values(2237, 1, 2);
  if (GENERATE(false, true)) {
    for (float& logit : logits) logit = std::round(logit * 4) / 4;  // Many ties at every cut.
  }
  check_middles(logits, task, probabilities(logits, task));
}

TEST_CASE("a vocabulary of Llama 3's size is drawn from through a mask, top-k and top-p") {
  constexpr int size = 128256;
  const Values logits = exact_values(size, 1, 8);
  const std::vector<std::uint32_t> mask(mask_words(size), 0x6d3a95c7);
  Values allowed = logits;
  for (int token = 0; token < size; ++token) {
    if (!allows(mask, token)) allowed[token] = -infinity;
  }
  const SampleTask task{.mask = 0, .temperature = 0.7F, .top_k = 2000, .top_p = 0.9F};
  check_middles(logits, task, probabilities(allowed, task), {.masks = mask});
}

TEST_CASE("the sampler keeps the contract of every device") {
  SamplerContract([](const auto&... arguments) { return sample(arguments...); }).check();
}

TEST_CASE("logits, processed logprobs and listed tokens are reported as on every device") {
  SamplerContract([](const auto&... arguments) { return sample(arguments...); }).check_reports();
}

TEST_CASE("a kept token is a later row's input, through a graph, before the host has seen it",
          "[sanitizer]") {
  const auto device = make_gpu(DType::f16);
  // Token t is followed by t + 2, modulo 5.
  Values table(5 * 5);
  for (int token = 0; token < 5; ++token) table[token * 5 + (token + 2) % 5] = 1;
  const Input logits = load_input(*device, table, 5);
  device->reserve(uniform_cache({1, 1, 16}, 1, 16, device->kv_dtype()), {2, 2, 2, 16});
  const auto upload = [&](const std::vector<std::int32_t>& kept) {
    device->upload({.tokens = std::vector{0, 1},
                    .positions = std::vector{0, 0},
                    .segments = std::vector<Segment>{{0, 1, 0, 0}, {1, 1, 0, 1}},
                    .block_tables = std::vector{0, 1},
                    .kept_inputs = kept});
  };
  upload({});
  device->begin_graph();
  device->embed(logits.table, std::nullopt, logits.buffer, 2);
  const Graph graph = device->end_graph();
  const std::vector<SampleTask> tasks{{.row = 0, .temperature = 0, .keep_at = 1},
                                      {.row = 1, .temperature = 0, .keep_at = 0}};
  std::vector<DrawnToken> results(6);
  for (const std::size_t step : {0, 1, 2}) {
    if (step > 0) upload({0, step == 1 ? 1 : -1});
    device->replay(graph);
    device->sample(logits.buffer, {.tasks = tasks, .num_tokens = 5},
                   std::span(results).subspan(2 * step, 2));
  }
  device->finish_sampling();
  CHECK(tokens_of(results) == std::vector{2, 3, 0, 4, 1, 3});
}

TEST_CASE("logprobs come from the raw logits, those past the last token included") {
  const int num_top = GENERATE(20, 1300);
  Values logits = exact_values(5003, 1, 8);
  logits.back() = 12;
  const std::vector<TokenId> order = likeliest_first({logits.begin(), logits.begin() + 4990});
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);
  const std::vector<LogitEdit> edits{{.token = order[7], .bias = 100}};
  const std::vector<SampleTask> tasks{{.num_top = num_top, .num_edits = 1, .temperature = 0.3F},
                                      {.forced = order[3000], .num_top = 0},
                                      {.temperature = 0}};
  // The sum takes under 64 roundings, and the result three of its own size, which is under 32.
  const auto logprob = [&](TokenId token) {
    return Expected{logits[token] - std::log(total), 160 * rounding};
  };
  const auto results = sample(logits, tasks, {.edits = edits, .num_tokens = 4990});

  const Logprobs& biased = results[0].logprobs.value();
  std::vector<TokenId> listed;
  Values reported;
  std::vector<Expected> expected;
  for (const Candidate& candidate : biased.top) {
    listed.push_back(candidate.token);
    reported.push_back(candidate.logprob);
    expected.push_back(logprob(candidate.token));
  }
  REQUIRE(listed == std::vector(order.begin(), order.begin() + num_top));
  check_close(reported, expected);
  CHECK(biased.chosen == biased.top[7]);
  CHECK(biased.rank == 8);

  const Logprobs& forced = results[1].logprobs.value();
  CHECK(results[1].token == order[3000]);
  check_close({forced.chosen.logprob}, {logprob(order[3000])});
  CHECK(forced.rank == 3001);
  CHECK(forced.top.empty());

  CHECK(results[2].token == order[0]);
  CHECK_FALSE(results[2].logprobs);
}

TEST_CASE("many jobs before one wait each draw what the CPU draws") {
  const auto draw_on = [](Device& device) {
    const Input input = load_input(device, exact_values(4 * 300, 1, 4), 300);
    start(device, 4);
    feed(device, input);
    std::vector<DrawnToken> results(60);
    for (int i = 0; i < 60; i += 2) {
      const std::vector<LogitEdit> edits{{.token = i, .bias = 7}};
      const std::vector<std::uint32_t> mask(10, 1U << i % 32);
      const std::vector<SampleTask> tasks{{.row = i % 4, .num_edits = 1, .uniform = i / 60.0F},
                                          {.row = 3, .mask = 0, .temperature = 0}};
      device.sample(input.buffer, {tasks, edits, mask, 300}, std::span(results).subspan(i, 2));
    }
    device.synchronize();
    return tokens_of(results);
  };
  CHECK(draw_on(*make_gpu(DType::bf16)) == draw_on(*make_cpu_device({.threads = 1})));
}

TEST_CASE("a job may have thousands of tasks, edits and alternatives") {
  constexpr int size = 1500;
  Values logits(size);
  std::iota(logits.begin(), logits.end(), 0.0F);
  std::vector<LogitEdit> bans(size);
  for (int i = 0; i < size; ++i) bans[i] = {.token = size - 1 - i, .bias = -infinity};
  std::vector<SampleTask> tasks(1100);
  std::vector<TokenId> expected(tasks.size());
  for (int i = 0; i < std::ssize(tasks); ++i) {
    tasks[i] = {.forced = i};
    expected[i] = i;
  }
  for (int i = 0; i < 8; ++i) {
    tasks[i] = {.num_top = i < 4 ? -1 : size, .num_edits = size - 1 - i, .temperature = 0};
  }
  const std::vector<DrawnToken> results = sample(logits, tasks, {.edits = bans});
  CHECK(tokens_of(results) == expected);
  for (int i = 4; i < 8; ++i) {
    const std::vector<Candidate>& top = results[i].logprobs.value().top;
    CHECK(std::ranges::equal(top, likeliest_first(logits), {}, &Candidate::token));
  }
}

}  // namespace
}  // namespace troupe::test
