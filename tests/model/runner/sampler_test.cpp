#include <limits>
#include <set>
#include <stdexcept>

#include "core/token_mask.hpp"
#include "tests/model/tiny_model.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

using Edit = std::tuple<TokenId, float, float, bool>;  ///< Token, bias, penalty, repeated.

std::vector<Edit> edits_of(Sampler& sampler, Slot slot) {
  sampler.clear_job();
  sampler.add_task(Draw{0, slot}, 0);
  std::vector<Edit> edits;
  for (const LogitEdit& edit : sampler.job().edits) {
    edits.emplace_back(edit.token, edit.bias, edit.penalty, edit.repeated);
  }
  return edits;
}

std::vector<DrawnToken> generate(ModelRunner& runner, const SlotStart& start, int count) {
  StepPlan prefill;
  add_start(prefill, start, blocks_from(0));
  std::vector<DrawnToken> drawn = runner.run(prefill).drawn;
  for (auto position = static_cast<int>(prefill.tokens.size()); std::ssize(drawn) < count;
       ++position) {
    StepPlan decode;
    add_decode(decode, start.slot, position, blocks_from(0));
    drawn.push_back(runner.run(decode).drawn.at(0));
  }
  return drawn;
}

std::vector<TokenId> ids_of(const std::vector<DrawnToken>& drawn) {
  std::vector<TokenId> ids(drawn.size());
  std::ranges::transform(drawn, ids.begin(), &DrawnToken::token);
  return ids;
}

/// The tokens below 10 that the next draw in slot 0 may take.
std::set<TokenId> drawable_next(Sampler& sampler) {
  sampler.clear_job();
  sampler.add_task(Draw{}, 0);
  const SampleJob job = sampler.job();
  std::set<TokenId> tokens;
  for (TokenId token = 0; token < 10; ++token) {
    if (job.tasks[0].mask < 0 || allows(job.masks, token)) tokens.insert(token);
  }
  for (const LogitEdit& edit : job.edits) {
    if (edit.bias == -infinity) tokens.erase(edit.token);
  }
  return tokens;
}

/// Pearson's statistic for pairs of numbers falling evenly on an 8 by 8 grid.
template <class Pair>
double chi_squared(Pair pair) {
  constexpr int per_cell = 200;
  std::vector<int> counts(64);
  for (int i = 0; i < 64 * per_cell; ++i) {
    const auto [x, y] = pair(i);
    ++counts.at(8 * static_cast<int>(8 * x) + static_cast<int>(8 * y));
  }
  double sum = 0;
  for (const int count : counts) sum += std::pow(count - per_cell, 2) / per_cell;
  return sum;
}

/// Allows token 1 for ever, but the call with this number throws.
class FailingGrammar final : public Grammar {
 public:
  explicit FailingGrammar(int failing_call) : failing_call_(failing_call) {}
  std::unique_ptr<GrammarState> start() const override {
    return std::make_unique<State>(failing_call_);
  }

 private:
  class State final : public GrammarState {
   public:
    explicit State(int calls_left) : calls_left_(calls_left) { call(); }
    void fill_mask(std::span<std::uint32_t> mask) override {
      mask[0] = 1U << 1;
      call();
    }
    void advance(TokenId /*token*/) override { call(); }
    bool is_complete() const override { return true; }

   private:
    void call() {
      if (calls_left_-- == 0) throw std::runtime_error("out of work");
    }

    int calls_left_;
  };

  int failing_call_;
};

}  // namespace

TEST_CASE("a grammar that throws gives a dead end with its message, whichever call it was") {
  // The calls are a start, and then a mask and an advance for each token.
  const auto [failing_call, num_tokens] =
      GENERATE(table<int, int>({{0, 0}, {1, 0}, {2, 1}, {3, 1}}));
  Sampler sampler(1, 10);
  sampler.seat(start_of(Slot{0}, {.grammar = std::make_shared<FailingGrammar>(failing_call)}, {}));
  for (int count = 0; count < num_tokens + 2; ++count) {
    sampler.clear_job();
    sampler.add_task(Draw{0, Slot{0}}, 0);
    const std::optional<DeadEnd> dead_end = sampler.accept(Slot{0}, {1}).dead_end;
    REQUIRE(dead_end.has_value() == (count >= num_tokens));
    if (!dead_end) continue;
    CHECK(dead_end->kind == DeadEnd::Kind::incomplete);
    CHECK_THAT(dead_end->cause, contains("out of work"));
  }
}

TEST_CASE("presence and frequency count the output, and repetition the prompt too") {
  const SamplingRules rules{.repetition_penalty = 2,
                            .presence_penalty = 0.5F,
                            .frequency_penalty = 0.25F,
                            .logit_bias = {{7, 3}, {1, -2}}};
  SlotStart start = start_of(Slot{1}, rules, std::vector{5, 7, 5});
  start.output = {9, 7};
  Sampler sampler(2, 10);
  sampler.seat(start);
  sampler.accept(Slot{1}, {9});
  sampler.accept(Slot{1}, {3});
  CHECK(edits_of(sampler, Slot{1}) == std::vector<Edit>{{1, -2, 0, false},
                                                        {3, 0, 0.75, true},
                                                        {5, 0, 0, true},
                                                        {7, 3, 0.75, true},
                                                        {9, 0, 1, true}});

  SECTION("and the slot's next choice starts clean") {
    sampler.seat(start_of(Slot{1}, {}, std::vector{5}));
    sampler.accept(Slot{1}, {3});
    CHECK(edits_of(sampler, Slot{1}).empty());
  }
}

TEST_CASE("end tokens are banned until min_tokens, and then get their bias back") {
  Sampler sampler(1, 10);
  sampler.seat(start_of(Slot{0}, {.logit_bias = {{2, 4}}, .end_tokens = {2, 10}, .min_tokens = 2},
                        std::vector{5}));
  sampler.accept(Slot{0}, {3});
  CHECK(edits_of(sampler, Slot{0}) == std::vector<Edit>{{2, -infinity, 0, false}});
  sampler.accept(Slot{0}, {3});
  CHECK(edits_of(sampler, Slot{0}) == std::vector<Edit>{{2, 4, 0, false}});
}

TEST_CASE("the last token of a bad word is banned where the output ends in the others") {
  Sampler sampler(1, 10);
  SlotStart start =
      start_of(Slot{0}, {.allowed_tokens = {1, 2, 3, 4}, .bad_words = {{4}, {1, 2}, {1, 1, 3}}},
               std::vector{1});
  sampler.seat(start);
  CHECK(drawable_next(sampler) == std::set{1, 2, 3});  // The prompt is no part of a word.
  sampler.accept(Slot{0}, {1});
  CHECK(drawable_next(sampler) == std::set{1, 3});
  for (int count = 0; count < 9; ++count) {
    sampler.accept(Slot{0}, {1});
    CHECK(drawable_next(sampler) == std::set{1});
  }
  start.output = {3, 3, 1};
  sampler.seat(start);
  CHECK(drawable_next(sampler) == std::set{1, 3});
}

TEST_CASE("bad words that leave no token end the choice with an error") {
  Sampler sampler(1, 3);
  sampler.seat(
      start_of(Slot{0}, {.end_tokens = {2}, .min_tokens = 1, .bad_words = {{0}, {1}}}, {}));
  drawable_next(sampler);
  CHECK_THAT(sampler.accept(Slot{0}, {0}).dead_end.value().cause, contains("bad_words"));
}

TEST_CASE("reasoning that has spent its budget is ended, whatever else bans the end") {
  const SamplingRules rules{.logit_bias = {{8, -infinity}},
                            .allowed_tokens = {1, 7},
                            .bad_words = {{9}},
                            .thinking_budget = ThinkingBudget{2, {7}, {8, 9}}};
  const auto next_after = [&](const std::vector<TokenId>& prompt,
                              const std::vector<TokenId>& output) {
    Sampler sampler(1, 10);
    sampler.seat(start_of(Slot{0}, rules, prompt));
    for (const TokenId token : output) sampler.accept(Slot{0}, {token});
    return drawable_next(sampler);
  };
  const std::set free{1, 7};
  CHECK(next_after({1}, {1, 1, 1}) == free);
  CHECK(next_after({1}, {7, 1}) == free);
  CHECK(next_after({1}, {7, 1, 1}) == std::set{8});
  CHECK(next_after({1}, {7, 1, 1, 8}) == std::set{9});
  CHECK(next_after({1}, {7, 1, 8}) == std::set{9});
  CHECK(next_after({1}, {7, 1, 1, 8, 9}) == free);
  CHECK(next_after({7, 1}, {1}) == std::set{8});
  CHECK(next_after({7, 1, 1, 8, 9}, {1, 1, 1}) == free);
  CHECK(next_after({7, 8, 9}, {7, 1, 1}) == std::set{8});
}

TEST_CASE("a thinking budget does not force what the grammar refuses") {
  Sampler sampler(1, 10);
  sampler.seat(start_of(Slot{0},
                        {.grammar = std::make_shared<FailingGrammar>(100),
                         .thinking_budget = ThinkingBudget{0, {7}, {8}}},
                        std::vector{7}));
  CHECK(drawable_next(sampler) == std::set{1});
}

TEST_CASE("each task of a job points at its own mask and edits") {
  Sampler sampler(3, 40);
  sampler.seat(start_of(Slot{0}, {.logit_bias = {{1, 1}, {2, 1}}, .allowed_tokens = {0, 33}}, {}));
  sampler.seat(start_of(Slot{1}, {}, {}));
  sampler.seat(start_of(Slot{2}, {.logit_bias = {{3, 1}}, .allowed_tokens = {31, 40}}, {}));
  for (const int slot : {0, 1, 2}) sampler.add_task(Draw{0, Slot{slot}}, 0);
  const SampleJob job = sampler.job();
  CHECK(std::vector(job.masks.begin(), job.masks.end()) ==
        std::vector<std::uint32_t>{1, 2, 1U << 31, 0});
  CHECK(std::vector{job.tasks[0].mask, job.tasks[1].mask, job.tasks[2].mask} ==
        std::vector{0, -1, 1});
  CHECK(job.tasks[2].first_edit == 2);
  CHECK(job.tasks[2].num_edits == 1);
}

TEST_CASE("random numbers are even, and unrelated between neighbouring seeds and positions") {
  constexpr double limit = 114;  // With 63 degrees of freedom, exceeded once in 10,000.
  CHECK(chi_squared([](int i) { return std::pair(draw_uniform(0, i), draw_uniform(1, i)); }) <
        limit);
  CHECK(chi_squared([](int i) { return std::pair(draw_uniform(7, i + 1), draw_uniform(8, i)); }) <
        limit);
  CHECK(chi_squared([](int i) {
          return std::pair(draw_uniform(7, 2 * i), draw_uniform(7, 2 * i + 1));
        }) < limit);
  CHECK(chi_squared([](int i) {
          return std::pair(draw_uniform(2 * i, 0), draw_uniform(2 * i + 1, 0));
        }) < limit);
}

TEST_CASE("a greedy draw takes the best raw logprob after mask, bias and penalties") {
  const TinyModel model("llama");
  const SamplingRules rules{.temperature = 0,
                            .presence_penalty = 0.5F,
                            .frequency_penalty = 0.75F,
                            .logit_bias = {{4, 2}, {60, -1}, {61, 50}},
                            .allowed_tokens = {4, 31, 32, 60, 100},
                            .logprobs = model.config.vocab_size};
  ModelRunner runner = model.runner();
  std::vector<int> counts(model.config.vocab_size);
  for (const DrawnToken& drawn : generate(runner, start_of(Slot{0}, rules, model.prompt(9)), 40)) {
    std::vector<double> scores(model.config.vocab_size, -infinity);
    for (const auto [token, logprob] : drawn.logprobs.value().top) {
      if (std::ranges::count(rules.allowed_tokens, token) == 0) continue;
      scores[token] = logprob - (counts[token] > 0 ? 0.5 + 0.75 * counts[token] : 0);
    }
    for (const auto& [token, bias] : rules.logit_bias) scores[token] += bias;
    CHECK(drawn.token == std::ranges::max_element(scores) - scores.begin());
    ++counts.at(drawn.token);
  }
}

TEST_CASE("a choice that is resumed in another slot draws the tokens that it would have") {
  const TinyModel model("mistral");
  const SamplingRules rules{.repetition_penalty = 1.5F,
                            .frequency_penalty = 1,
                            .logit_bias = {{2, 6}},
                            .end_tokens = {2},
                            .min_tokens = 15};
  ModelRunner runner = model.runner();
  const auto unbroken = ids_of(generate(runner, start_of(Slot{0}, rules, model.prompt(9), 5), 30));
  SlotStart resumed = start_of(Slot{3}, rules, model.prompt(9), 5);
  resumed.output.assign(unbroken.begin(), unbroken.begin() + 10);
  CHECK(ids_of(generate(runner, resumed, 20)) ==
        std::vector(unbroken.begin() + 10, unbroken.end()));
}

TEST_CASE("ids that the tokenizer lacks are never drawn") {
  const TinyModel model("gpt2");
  RunnerOptions options = tiny_options();
  options.num_tokens = 3;
  ModelRunner runner = model.runner(exact_cpu(), options);
  const SamplingRules rules{.temperature = 100, .repetition_penalty = 1.1F};
  const auto ids = ids_of(generate(runner, start_of(Slot{0}, rules, model.prompt(9)), 60));
  CHECK(std::set(ids.begin(), ids.end()) == std::set{0, 1, 2});
}

}  // namespace troupe::test
