// The edge cases in which every device's sampler must agree. Their logits are exact in float16.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <set>
#include <utility>
#include <vector>

#include "model/device/device.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/numbers.hpp"

namespace troupe::test {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float last_uniform = 1 - 0x1p-24F;

class SamplerContract {
 public:
  using Sample = std::function<std::vector<DrawnToken>(
      const Values& logits, const std::vector<SampleTask>& tasks, const SampleJob& job)>;

  explicit SamplerContract(Sample sample) : sample_(std::move(sample)) {}

  void check() const {
    check_ties();
    check_temperatures();
    check_masks();
    check_edits();
    check_non_finite();
    check_far_apart();
  }

  /// The four modes of logprobs, and alternatives that are listed.
  void check_reports() const {
    check_raw_modes();
    check_processed_modes();
    check_processed_greedy();
    check_listed();
  }

 private:
  using Tokens = std::set<TokenId>;

  /// The tokens that are drawn as the random number sweeps evenly from 0 to its last value.
  Tokens drawable(const Values& logits, const SampleTask& task, const SampleJob& job = {}) const {
    std::vector<SampleTask> tasks(6, task);
    for (int i = 0; i < 6; ++i) tasks[i].uniform = std::min(last_uniform, i / 5.0F);
    Tokens tokens;
    for (const DrawnToken& drawn : sample_(logits, tasks, job)) tokens.insert(drawn.token);
    return tokens;
  }

  /// Ties go to the lower id.
  void check_ties() const {
    Values logits(1500, 0);
    logits[700] = logits[18] = logits[19] = logits[1499] = 100;
    CHECK(drawable(logits, {.temperature = 0}) == Tokens{18});
    CHECK(drawable(logits, {.top_k = 3}) == Tokens{18, 19, 700});
    CHECK(drawable(logits, {.top_p = 0.5F}) == Tokens{18, 19});
    CHECK(drawable(logits, {.top_p = 0}) == Tokens{18});
    CHECK(drawable(logits, {.min_p = 1}) == Tokens{18, 19, 700, 1499});
    CHECK(drawable({-0.0F, 0.0F, -1}, {.top_k = 1}) == Tokens{0});
  }

  /// Extreme temperatures take the likeliest token or any token.
  void check_temperatures() const {
    const Values logits{1, 30, 29.875F, -4};
    for (const float tiny : {1e-8F, 1e-38F, std::numeric_limits<float>::denorm_min()}) {
      CHECK(drawable(logits, {.temperature = tiny, .min_p = 0.1F, .top_p = 0.9F}) == Tokens{1});
    }
    CHECK(drawable(logits, {.temperature = infinity}) == Tokens{0, 1, 2, 3});
    CHECK(drawable(logits, {.temperature = 1e30F, .top_k = 2}) == Tokens{1, 2});
  }

  /// Masks and edits decide what can be drawn.
  void check_masks() const {
    const std::vector<std::uint32_t> masks{
        0, 0, 0, 1U << 31 | 1U << 2, 1U << 17, 1U << 5 | 1U << 6};
    const std::vector<LogitEdit> edits{{.token = 3, .bias = 100}, {.token = 31, .bias = -infinity}};
    const SampleJob job{.edits = edits, .masks = masks, .num_tokens = 70};
    const Values logits(75, 0);
    CHECK(drawable(logits, {.mask = 1}, job) == Tokens{2, 31, 49, 69});
    CHECK(drawable(logits, {.mask = 1, .num_edits = 2, .top_k = 9}, job) == Tokens{2, 49, 69});
    CHECK(drawable(logits, {.mask = 1, .first_edit = 1, .num_edits = 1, .top_k = 2}, job) ==
          Tokens{2, 49});
    CHECK(drawable(logits, {.mask = 1, .top_k = 2}, job) == Tokens{2, 31});
    CHECK(drawable(logits, {.num_edits = 1}, job) == Tokens{3});
    CHECK(drawable(logits, {.mask = 0, .top_k = 2, .top_p = 0.5F}, job) == Tokens{0});
  }

  /// An edit adds its bias, then scales a repeated token, then subtracts its penalty.
  void check_edits() const {
    // (5 + 1) / 2 - 3 and (1 - 2) * 2 + 2 are both 0, like the token that is left alone.
    const std::vector<LogitEdit> edits{{0, 1, 3, true}, {2, -2, -2, true}};
    CHECK(drawable({5, 0, 1}, {.num_edits = 2, .repetition_penalty = 2, .min_p = 1},
                   {.edits = edits}) == Tokens{0, 1, 2});
  }

  /// One logit that is not finite fails every task of its row, even if no token has it.
  void check_non_finite() const {
    const std::vector<std::uint32_t> mask{1};
    const std::vector<SampleTask> tasks{
        {.temperature = 0}, {.mask = 0, .top_k = 3}, {.forced = 0, .num_top = 20}};
    for (const auto& [place, bad] : {std::pair{0, NAN}, {17, -infinity}, {1100, infinity}}) {
      Values logits(1101, 1);
      logits[place] = bad;
      for (const DrawnToken& drawn : sample_(logits, tasks, {.masks = mask, .num_tokens = 30})) {
        CHECK(drawn.dead_end.value().kind == DeadEnd::Kind::not_finite);
        CHECK(drawn.token == 0);
        CHECK_FALSE(drawn.logprobs);
      }
    }
  }

  /// However far apart finite logits are, logprobs are finite too.
  void check_far_apart() const {
    const Logprobs expected{{0, min_logprob}, 3, {{1, 0}, {2, min_logprob}, {0, min_logprob}}};
    const DrawnToken drawn = sample_({-65504, 65504, 3}, {{.forced = 0, .num_top = 20}}, {})[0];
    CHECK(drawn.logprobs == expected);
    CHECK_FALSE(drawn.dead_end);
  }

  void check_report(const Values& logits, const SampleTask& task, const SampleJob& job,
                    const Logprobs& expected) const {
    const DrawnToken drawn = sample_(logits, {task}, job)[0];
    const Logprobs& got = drawn.logprobs.value();
    const auto check_candidate = [](const Candidate& one, const Candidate& wanted) {
      CHECK(one.token == wanted.token);
      CHECK(std::abs(one.logprob - wanted.logprob) < 1e-5);
    };
    CHECK(drawn.token == expected.chosen.token);
    check_candidate(got.chosen, expected.chosen);
    CHECK(got.rank == expected.rank);
    REQUIRE(got.top.size() == expected.top.size());
    for (std::size_t i = 0; i < got.top.size(); ++i) check_candidate(got.top[i], expected.top[i]);
  }

  static float log_sum_exp(const std::vector<double>& values) {
    double sum = 0;
    for (const double value : values) sum += std::exp(value);
    return static_cast<float>(std::log(sum));
  }

  /// Neither edits nor the temperature show, and logits that no token has count in the softmax.
  void check_raw_modes() const {
    const std::vector<LogitEdit> edits{{.token = 2, .bias = 50}};
    const SampleJob job{.edits = edits, .num_tokens = 3};
    SampleTask task{.num_top = 2, .num_edits = 1, .temperature = 0.5F, .uniform = 0.5F};
    const float total = log_sum_exp({1, 3, -2, 4});
    check_report({1, 3, -2, 4}, task, job, {{2, -2 - total}, 3, {{1, 3 - total}, {0, 1 - total}}});
    task.mode = LogprobsMode::raw_logits;
    check_report({1, 3, -2, 4}, task, job, {{2, -2}, 3, {{1, 3}, {0, 1}}});
  }

  /// The mask bans token 1, the bias lifts 3 to the top, top-k cuts 0 and 4, and 5 is no token.
  void check_processed_modes() const {
    const Values logits{0, 9, 2, -1, 1, 8};
    const std::vector<std::uint32_t> mask{0b11101};
    const std::vector<LogitEdit> edits{{.token = 3, .bias = 4}};
    const SampleJob job{.edits = edits, .masks = mask, .num_tokens = 5};
    SampleTask task{.num_top = 4, .mask = 0, .num_edits = 1, .temperature = 0.5F, .top_k = 2};
    task.mode = LogprobsMode::processed_logits;
    check_report(logits, task, job,
                 {{2, 4}, 2, {{3, 6}, {2, 4}, {0, min_logprob}, {1, min_logprob}}});
    task.mode = LogprobsMode::processed_logprobs;
    const float total = log_sum_exp({4, 6});
    check_report(
        logits, task, job,
        {{2, 4 - total}, 2, {{3, 6 - total}, {2, 4 - total}, {0, min_logprob}, {1, min_logprob}}});
    // Token 3 has 87% of the mass, and token 2 has 12%.
    task.top_k = 0;
    task.num_top = 2;
    task.top_p = 0.8F;
    check_report(logits, task, job, {{3, 0}, 1, {{3, 0}, {0, min_logprob}}});
    task.top_p = 1;
    task.min_p = 0.1F;
    check_report(logits, task, job, {{2, 4 - total}, 2, {{3, 6 - total}, {2, 4 - total}}});
  }

  /// At temperature 0 nothing is divided or cut.
  void check_processed_greedy() const {
    const std::vector<std::uint32_t> masks{0b101, 0};
    SampleTask task{.num_top = 2, .mask = 0, .temperature = 0, .top_k = 1};
    task.mode = LogprobsMode::processed_logprobs;
    const float total = log_sum_exp({1, 2});
    check_report({1, 5, 2}, task, {.masks = masks},
                 {{2, 2 - total}, 1, {{2, 2 - total}, {0, 1 - total}}});
    task.mask = 1;
    check_report({1, 5, 2}, task, {.masks = masks},
                 {{0, min_logprob}, 1, {{0, min_logprob}, {1, min_logprob}}});
  }

  void check_listed() const {
    Values logits(1500, -30);
    logits[7] = 2;
    logits[1400] = 1;
    const std::vector<TokenId> listed{5, 1400, 3, 7};
    SampleTask task{.num_top = 3, .temperature = 0, .first_listed = 1};
    const float total = log_sum_exp({2, 1});
    check_report(logits, task, {.listed = listed},
                 {{7, 2 - total}, 1, {{1400, 1 - total}, {3, -30 - total}, {7, 2 - total}}});
    task.temperature = 2;
    task.top_k = 1;
    task.mode = LogprobsMode::processed_logits;
    check_report(logits, task, {.listed = listed},
                 {{7, 1}, 1, {{1400, min_logprob}, {3, min_logprob}, {7, 1}}});
  }

  Sample sample_;
};

}  // namespace troupe::test
