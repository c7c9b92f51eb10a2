#include "core/intake/validation.hpp"

#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using test::contains;
using Tokens = std::vector<TokenId>;

RequestPolicy usual_policy() {
  return {.max_model_len = 10,
          .num_tokens = 50,
          .defaults = {.temperature = 0.5F, .top_k = 7, .end_tokens = {9}}};
}

AcceptedRequest admit(Request request, const Tokens& prompt = {1, 2, 3},
                      const RequestPolicy& policy = usual_policy()) {
  request.prompts = {Prompt{prompt}};
  request.seed = 0;
  request.arrival = TimePoint();
  validate(request, policy);
  encode_prompts(
      request,
      [](const Prompt& given, PromptRoom room) {
        Tokens tokens = std::get<Tokens>(given.content);
        while (room.cut && std::ssize(tokens) > room.max_tokens)
          tokens.erase(room.cut == Side::left ? tokens.begin() : tokens.end() - 1);
        return Prompt{tokens};
      },
      policy);
  return accept({}, request, policy);
}

SamplingRules rules_of(const Request& request) {
  return *admit(request).prompts[0].rules;
}

TEST_CASE("prompts that leave different room share one set of rules") {
  const AcceptedRequest accepted =
      accept({}, {.prompts = {{Tokens{1}}, {Tokens{1, 2}}}, .seed = 0, .arrival = TimePoint()},
             {.max_model_len = 10, .num_tokens = 50});
  CHECK(accepted.prompts[0].max_tokens == 9);
  CHECK(accepted.prompts[1].max_tokens == 8);
  CHECK(accepted.prompts[0].rules == accepted.prompts[1].rules);
}

TEST_CASE("a value out of range is refused with its field, its limit and itself") {
  CHECK_THROWS_WITH(admit({.n = 0}), "n must be at least 1, got 0");
  CHECK_THROWS_WITH(admit({.n = 8193}), contains("8193 choices") && contains("8192"));
  CHECK_THROWS_WITH(admit({.max_tokens = 2, .min_tokens = 3}),
                    "min_tokens must be at most max_tokens (2), got 3");
  CHECK_THROWS_WITH(admit({.temperature = -1}), contains("temperature") && contains("-1"));
  CHECK_THROWS_WITH(admit({.temperature = std::nan("")}), contains("temperature"));
  CHECK_THROWS_WITH(admit({.top_p = 0}), contains("top_p"));
  CHECK_THROWS_WITH(admit({.repetition_penalty = 1e-60}), contains("repetition_penalty"));
  CHECK_THROWS_WITH(admit({.presence_penalty = 2.5}),
                    "presence_penalty must be between -2 and 2, got 2.5");
  CHECK_THROWS_WITH(admit({.logit_bias = {{50, 1}}}),
                    contains("logit_bias") && contains("0 to 49"));
  CHECK_THROWS_WITH(admit({.min_tokens = 1, .allowed_token_ids = Tokens{9}}),
                    contains("min_tokens cannot be met"));
  Tokens vocabulary(50);
  std::iota(vocabulary.begin(), vocabulary.end(), 0);
  CHECK_THROWS_WITH(admit({.min_tokens = 1, .stop_token_ids = vocabulary}),
                    contains("min_tokens cannot be met"));
  CHECK_NOTHROW(admit({.stop_token_ids = Tokens(1024)}));
  CHECK_THROWS_WITH(
      admit({.stop_token_ids = Tokens(1025)}),
      "stop_token_ids must be at most 1024 tokens long (--max-stop-token-ids), got 1025");
  CHECK_THROWS_WITH(admit({.logit_bias = std::vector<std::pair<TokenId, double>>(1025)}),
                    "logit_bias must be at most 1024 tokens long (--max-logit-biases), got 1025");
  CHECK_THROWS_WITH(admit({.stop = {""}}), contains("stop"));
  CHECK_THROWS_WITH(admit({.logprobs = 21}), contains("between 0 and 20"));
  CHECK_THROWS_WITH(admit({}, {-1}), contains("prompt") && contains("-1"));
  CHECK_THROWS_WITH(admit({}, {}), "prompt has no tokens");
}

TEST_CASE("a bias beyond 100 either way counts as 100") {
  CHECK(rules_of({.logit_bias = {{1, 101}, {2, -1e300}, {3, 99.5}}}).logit_bias ==
        std::vector<std::pair<TokenId, float>>{{1, 100}, {2, -100}, {3, 99.5}});
  CHECK_THROWS_WITH(admit({.logit_bias = {{1, std::nan("")}}}), contains("logit_bias"));
}

TEST_CASE("a tracestate keeps the whole entries of its first 512 bytes") {
  const std::string fitting = "a=" + std::string(253, 'x') + ",b=" + std::string(254, 'x');
  CHECK(admit({.tracestate = fitting + ",c=1"}).tracestate == fitting);
  CHECK(admit({.tracestate = fitting + "x"}).tracestate == fitting.substr(0, 255));
  CHECK(admit({.tracestate = std::string(513, 'x')}).tracestate.empty());
}

TEST_CASE("max_tokens is a ceiling, and is refused only if it alone is over the context") {
  CHECK(admit({}).prompts[0].max_tokens == 7);
  for (int cap = 0; cap <= 10; ++cap)
    CHECK(admit({.max_tokens = cap}).prompts[0].max_tokens == std::min(cap, 7));
  CHECK_THROWS_WITH(admit({.max_tokens = 11}),
                    contains("is 10 tokens") && contains("max_tokens is 11"));
  CHECK_THROWS_WITH(admit({.max_tokens = 10, .min_tokens = 8}),
                    "min_tokens must be at most the room for the output (7), got 8");
}

TEST_CASE("a prompt must leave room for a token, and is never cut unasked") {
  CHECK(admit({.max_tokens = 5}, Tokens(9, 1)).prompts[0].max_tokens == 1);
  CHECK_THROWS_WITH(admit({}, Tokens(10, 1)), contains("needs 11"));
  CHECK_THROWS_WITH(admit({.max_tokens = 5}, Tokens(10, 1)), contains("needs 11"));
  CHECK(admit({.max_tokens = 0}, Tokens(10, 1)).prompts[0].max_tokens == 0);
  CHECK_THROWS_WITH(admit({.max_tokens = 0}, Tokens(11, 1)), contains("needs 11"));
  CHECK(*admit({.truncate_prompt_tokens = 2}).prompts[0].tokens == Tokens{2, 3});
  CHECK_THROWS_WITH(admit({.truncate_prompt_tokens = 11}),
                    contains("truncate_prompt_tokens is 11"));
}

TEST_CASE("listed tokens have a limit of their own, apart from that of the likeliest") {
  CHECK(rules_of({.logprobs = 26, .logprob_token_ids = Tokens(26, 1)}).logprobs == 26);
  CHECK_THROWS_WITH(admit({.logprob_token_ids = Tokens(129, 1)}), contains("logprob_token_ids"));
}

TEST_CASE("a model does only its own task, and shortens only a Matryoshka embedding") {
  RequestPolicy embedder = usual_policy();
  embedder.pooling = PoolingOffer{.tasks = {PoolingTask::embed}, .width = 8};
  const auto pool = [&](Pooling pooling) { return admit({.pooling = pooling}, {1}, embedder); };
  CHECK_THROWS_WITH(admit({.pooling = Pooling{}}), contains("this model generates text"));
  CHECK_THROWS_WITH(admit({}, {1}, embedder), contains("cannot generate text"));
  CHECK_THROWS_WITH(pool({PoolingTask::classify}), contains("cannot classify texts"));
  CHECK_THROWS_WITH(pool({.dimensions = 4}), contains("not Matryoshka"));
  CHECK(pool({.dimensions = 8}).prompts[0].max_tokens == 0);
  embedder.pooling->is_matryoshka = true;
  CHECK(pool({.dimensions = 4}).pooling->dimensions == 4);
  CHECK_THROWS_WITH(pool({.dimensions = 9}), contains("from 1 to 8"));
}

TEST_CASE("a text to be pooled may fill the context, and is cut on the right") {
  RequestPolicy embedder = usual_policy();
  embedder.pooling = PoolingOffer{.tasks = {PoolingTask::embed}, .width = 8};
  const Tokens full(embedder.max_model_len, 1);
  CHECK(*admit({.pooling = Pooling{}}, full, embedder).prompts[0].tokens == full);
  const Request cut{.truncate_prompt_tokens = 2, .pooling = Pooling{}};
  CHECK(*admit(cut, {1, 2, 3}, embedder).prompts[0].tokens == Tokens{1, 2});
}

TEST_CASE("truncation to -1 keeps the context less one, whatever max_tokens is") {
  const auto kept = [](std::optional<int> max_tokens) {
    const Request request{.max_tokens = max_tokens, .truncate_prompt_tokens = -1};
    return admit(request, Tokens(20, 1)).prompts[0].tokens->size();
  };
  CHECK(kept(std::nullopt) == 9);
  CHECK(kept(10) == 9);
  CHECK(kept(0) == 10);
}

TEST_CASE("only a request that asks for them takes the model's penalties and length") {
  RequestPolicy policy = usual_policy();
  policy.defaults.presence_penalty = 1.5F;
  policy.defaults.frequency_penalty = 0.5F;
  policy.default_max_tokens = 4;
  policy.skips_special_tokens = false;
  const auto settings = [&](const Request& request) {
    const AcceptedRequest accepted = admit(request, {1, 2, 3}, policy);
    const AcceptedPrompt& prompt = accepted.prompts[0];
    return std::tuple(prompt.max_tokens, prompt.rules->presence_penalty,
                      prompt.rules->frequency_penalty, accepted.skip_special_tokens);
  };
  CHECK(settings({}) == std::tuple(7, 0.0F, 0.0F, true));
  CHECK(settings({.model_defaults = {true, true, true, true}}) == std::tuple(4, 1.5F, 0.5F, false));
  const Request longer{.max_tokens = 6, .model_defaults = {.max_tokens = true}};
  CHECK(std::get<0>(settings(longer)) == 6);
  policy.max_output_tokens = 4;
  CHECK(std::get<0>(settings(longer)) == 4);
}

TEST_CASE("the model's defaults stand in only for unset fields") {
  CHECK(rules_of({}).temperature == 0.5F);
  CHECK(rules_of({}).top_k == 7);
  CHECK(rules_of({.temperature = 0}).temperature == 0);
  CHECK(admit({.stop_token_ids = {12, 4, 12}}).stop_token_ids == Tokens{4, 12});
  CHECK(rules_of({.top_k = -1}).top_k == 0);
  CHECK(rules_of({.stop_token_ids = {12, 4, 12}}).end_tokens == Tokens{4, 9, 12});
  CHECK(rules_of({.stop_token_ids = {4}, .ignore_eos = true}).end_tokens == Tokens{4});
}

}  // namespace
}  // namespace troupe
